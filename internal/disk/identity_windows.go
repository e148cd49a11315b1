package disk

// statIdentity also returns a number that is unique to the volume that contains path.
func statIdentity(path string) (identity Identity, mount uint64, err error) {
	info, err := Lstat(path)
	if err != nil {
		return Identity{}, 0, err
	}
	mount, identity.Inode, _ = GetInode(info)
	if native, ok := info.(*fileInfo); ok && identity.Inode != 0 {
		identity.BirthTime = native.created.Nanoseconds()
	}
	return identity, mount, nil
}

func stabilizeIdentity(string) {}
