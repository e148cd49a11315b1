package imageconv

import (
	"bytes"
	"encoding/binary"
	"image"
	"io"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"

	"belay/internal/cores"
	"belay/internal/parallel"
)

// An orientation is the transform from stored to displayed pixels: mirror, then transpose.
type orientation struct{ mirrorX, mirrorY, transpose bool }

var identityOrientation orientation

// exifOrientations is indexed by the value of the EXIF Orientation tag.
var exifOrientations = [...]orientation{
	2: {mirrorX: true},
	3: {mirrorX: true, mirrorY: true},
	4: {mirrorY: true},
	5: {transpose: true},
	6: {mirrorY: true, transpose: true},
	7: {mirrorX: true, mirrorY: true, transpose: true},
	8: {mirrorX: true, transpose: true},
}

func (o orientation) getOrientedSize(stored image.Point) image.Point {
	if o.transpose {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// transform applies o to src, whose size is stored, and scales it to size. One affine transform
// does both and, unlike draw's Scale, needs no buffer proportional to src.
func (o orientation) transform(src image.Image, stored, size image.Point) *image.RGBA {
	scaled := o.getOrientedSize(size)
	axisTransform := func(from, to int, mirror bool) (scale, shift float64) {
		scale = float64(to) / float64(from)
		if mirror {
			return -scale, float64(to)
		}
		return scale, 0
	}
	scaleX, shiftX := axisTransform(stored.X, scaled.X, o.mirrorX)
	scaleY, shiftY := axisTransform(stored.Y, scaled.Y, o.mirrorY)
	matrix := f64.Aff3{scaleX, 0, shiftX, 0, scaleY, shiftY}
	if o.transpose {
		matrix = f64.Aff3{0, scaleY, shiftY, scaleX, 0, shiftX}
	}

	dst := image.NewRGBA(image.Rectangle{Max: size})
	bandCount := cores.Count()
	bandHeight := size.Y/bandCount + 1
	_ = parallel.For(bandCount, bandCount, func(i int) error {
		band, _ := dst.SubImage(image.Rect(0, i*bandHeight, size.X, (i+1)*bandHeight)).(*image.RGBA)
		draw.BiLinear.Transform(band, matrix, src, src.Bounds(), draw.Src, nil)
		return nil
	})
	return dst
}

// readOrientation returns the EXIF orientation of file, or identity if it has no valid one.
func readOrientation(file io.ReaderAt, format string) orientation {
	tiff := bytes.TrimPrefix(findEXIF(file, format), []byte(exifPrefix))
	if len(tiff) < 8 {
		return identityOrientation
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(uint64(order.Uint32(tiff[4:])), uint64(len(tiff)-2)):]
	const entrySize, orientationTag = 12, 0x0112
	entries := directory[2:]
	for n := order.Uint16(directory); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if value := order.Uint16(entries[8:]); order.Uint16(entries) == orientationTag && int(value) < len(exifOrientations) {
			return exifOrientations[value]
		}
	}
	return identityOrientation
}
