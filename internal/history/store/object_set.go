package store

import "errors"

// An ObjectSet is a set of objects that includes the trees and chunks of its contents.
type ObjectSet struct {
	store *Store
	// ids maps each object to whether its descendants were added too.
	ids map[ID]bool
	// sizes is nil unless the set is measured.
	sizes     map[ID]int64
	sizeBytes int64
}

// NewMeasuredSet returns an empty set that totals the disk use of its sealed and linked
// objects. A chunk that several contents share counts once.
func (s *Store) NewMeasuredSet() *ObjectSet {
	sizes := s.Links.cloneSizes()
	s.packs.measureSealedObjects(sizes)
	return &ObjectSet{store: s, ids: map[ID]bool{}, sizes: sizes}
}

// Size returns the disk use of the set in bytes.
func (o *ObjectSet) Size() int64 { return o.sizeBytes }

// Add adds an object or a content. It fails only if the disk cannot be read: a content
// with a missing or corrupt tree must not block garbage collection.
func (o *ObjectSet) Add(id ID) error {
	o.insert(id)
	root, isChunked := o.store.chunked.findRoot(id)
	if !isChunked {
		return nil
	}
	return o.addTree(root)
}

func (o *ObjectSet) addTree(tree ID) error {
	if o.ids[tree] {
		return nil
	}
	o.insert(tree)
	o.ids[tree] = true
	entries, err := o.store.packs.readEntries(tree)
	if errors.Is(err, ErrMissing) || errors.Is(err, ErrCorrupt) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsTree {
			o.insert(entry.ID)
		} else if err := o.addTree(entry.ID); err != nil {
			return err
		}
	}
	return nil
}

func (o *ObjectSet) insert(id ID) {
	if !o.contains(id) {
		o.ids[id] = false
		o.sizeBytes += o.sizes[id]
	}
}

func (o *ObjectSet) contains(id ID) bool {
	_, found := o.ids[id]
	return found
}
