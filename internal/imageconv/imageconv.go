// Package imageconv converts an image file to a format and size that model APIs accept.
//
// Invariant: the result decodes completely, its MIME type matches its content, and it is within
// every provider's limits. One invalid image makes all later requests of a conversation fail.
package imageconv

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	_ "image/gif" // for image.Decode
	"image/jpeg"
	"image/png"
	"io"
	"sync"

	_ "golang.org/x/image/bmp" // for image.Decode
	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // for image.Decode

	"belay/api"
)

const (
	// MaxSidePixels is the maximum width and height of a result, in pixels.
	MaxSidePixels = 2000
	// MaxBytes is the largest encoded size whose base64 form is under 5 MB.
	MaxBytes = 5_000_000/4*3 - 3
	// MaxPixels is the pixel count of the largest image that is decoded.
	MaxPixels = 100_000_000
)

// An Image is the result of Prepare.
type Image struct {
	Data     []byte
	MIMEType string
	Size     image.Point

	OriginalFormat string      // png, jpeg, gif, webp or bmp
	OriginalSize   image.Point // after applying the EXIF orientation
	Animated       bool        // Data contains only the first frame
}

// largeImageMu serializes images above largeImagePixels, because each needs up to 1 GB of memory.
var largeImageMu sync.Mutex

const largeImagePixels = 16_000_000

// Prepare reads an image, detecting its format from its content. An image that is already
// acceptable is returned unchanged; any other is reoriented, scaled and re-encoded.
func Prepare(file io.ReaderAt, size int64) (Image, error) {
	var original []byte
	if size <= MaxBytes { // read once, so that the validated bytes are the returned bytes
		original = make([]byte, size)
		if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), original); err != nil {
			return Image{}, err
		}
		file = bytes.NewReader(original)
	}
	config, format, err := image.DecodeConfig(io.NewSectionReader(file, 0, size))
	if err != nil {
		return Image{}, newUndecodableError(file, format, err)
	}
	switch pixels := int64(config.Width) * int64(config.Height); {
	case pixels > MaxPixels:
		return Image{}, api.Errorf(api.QuotaExceeded, "the image is %dx%d, above the limit of %d megapixels", config.Width, config.Height, MaxPixels/1_000_000).
			Next("Crop or scale it with run first.")
	case pixels <= 0:
		return Image{}, api.Errorf(api.InvalidImage, "the image has no pixels")
	case pixels > largeImagePixels:
		largeImageMu.Lock()
		defer largeImageMu.Unlock()
	}
	decoded, _, err := image.Decode(io.NewSectionReader(file, 0, size))
	if err != nil {
		return Image{}, newUndecodableError(file, format, err)
	}

	stored := image.Pt(config.Width, config.Height)
	rotation := readOrientation(file, format)
	result := Image{OriginalFormat: format, OriginalSize: rotation.getOrientedSize(stored)}
	result.Size = scaleToFit(result.OriginalSize)
	passThrough := original != nil && format != "bmp" && rotation == identityOrientation && result.Size == stored
	if format == "gif" { // image.Decode validated only the first frame
		frames, complete := countFrames(io.NewSectionReader(file, 0, size))
		result.Animated, passThrough = frames > 1, passThrough && frames == 1 && complete
	}
	if passThrough {
		result.Data, result.MIMEType = original, "image/"+format
		return result, nil
	}
	_, isPhoto := decoded.(*image.YCbCr)
	result.Data, result.MIMEType, err = encodeImage(rotation.transform(decoded, stored, result.Size), isPhoto || format == "jpeg")
	return result, err
}

func newUndecodableError(file io.ReaderAt, format string, err error) error {
	if !errors.Is(err, image.ErrFormat) {
		return api.Errorf(api.InvalidImage, "the file has a %s header, but is truncated, corrupt or an unsupported variant: %v", format, err)
	}
	head := make([]byte, 24)
	n, _ := file.ReadAt(head, 0)
	if n == 0 {
		return api.Errorf(api.InvalidImage, "the file is empty").Next("Regenerate the image.")
	}
	return api.Errorf(api.InvalidImage, "the file is not a PNG, JPEG, GIF, WebP or BMP image: it starts with %q", head[:n]).
		Next("Call read to inspect its content, or convert it to PNG with run.")
}

// scaleToFit reduces size to fit MaxSidePixels, preserving the aspect ratio and at least one pixel.
func scaleToFit(size image.Point) image.Point {
	longestSide := max(size.X, size.Y)
	if longestSide <= MaxSidePixels {
		return size
	}
	scale := func(side int) int { return max((side*MaxSidePixels+longestSide/2)/longestSide, 1) }
	return image.Pt(scale(size.X), scale(size.Y))
}

// encodeImage returns a PNG, or a JPEG if isPhoto is set or the PNG exceeds MaxBytes.
func encodeImage(img *image.RGBA, isPhoto bool) (data []byte, mimeType string, err error) {
	var out bytes.Buffer
	if !isPhoto {
		encoder := png.Encoder{CompressionLevel: png.BestSpeed}
		if err := encoder.Encode(&out, img); err != nil || out.Len() <= MaxBytes {
			return out.Bytes(), "image/png", err
		}
	}
	if !img.Opaque() {
		flat := image.NewRGBA(img.Rect)
		draw.Draw(flat, flat.Rect, image.NewUniform(color.White), image.Point{}, draw.Src)
		draw.Draw(flat, flat.Rect, img, image.Point{}, draw.Over)
		img = flat
	}
	for quality := 85; quality > 0; quality -= 20 {
		out.Reset()
		if err := jpeg.Encode(&out, img, &jpeg.Options{Quality: quality}); err != nil || out.Len() <= MaxBytes {
			return out.Bytes(), "image/jpeg", err
		}
	}
	return nil, "", api.Errorf(api.OutputLimit, "the image cannot be encoded in %d bytes", MaxBytes)
}
