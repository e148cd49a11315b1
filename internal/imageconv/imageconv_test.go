package imageconv_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/color/palette"
	"image/gif"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"
	"testing"

	"belay/api"
	"belay/internal/imageconv"
)

func prepareBytes(data []byte) (imageconv.Image, error) {
	return imageconv.Prepare(bytes.NewReader(data), int64(len(data)))
}

func encodePNG(t testing.TB, img image.Image) []byte {
	var out bytes.Buffer
	if err := png.Encode(&out, img); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func encodeEXIF(order binary.AppendByteOrder, byteOrderMark string, orientation uint16) []byte {
	tiff := order.AppendUint32(order.AppendUint16([]byte(byteOrderMark), 42), 8)
	tiff = order.AppendUint16(order.AppendUint16(order.AppendUint16(tiff, 1), 0x0112), 3)
	return append(order.AppendUint16(order.AppendUint32(tiff, 1), orientation), make([]byte, 6)...)
}

func encodePNGChunk(kind string, data []byte) []byte {
	chunk := append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), kind+string(data)...)
	return binary.BigEndian.AppendUint32(chunk, crc32.ChecksumIEEE(chunk[4:]))
}

const pngHeaderSize = 33 // the signature and IHDR

func TestEveryEXIFOrientationIsApplied(t *testing.T) {
	stored := encodePNG(t, &image.Gray{Pix: []byte("abcdef"), Stride: 3, Rect: image.Rect(0, 0, 3, 2)})
	for tag, expected := range []string{"abc def", "abc def", "cba fed", "fed cba", "def abc", "ad be cf", "da eb fc", "fc eb da", "cf be ad", "abc def"} {
		p, err := prepareBytes(slices.Insert(slices.Clone(stored), pngHeaderSize, encodePNGChunk("eXIf", encodeEXIF(binary.BigEndian, "MM", uint16(tag)))...))
		if err != nil {
			t.Fatal(err)
		}
		img, err := png.Decode(bytes.NewReader(p.Data))
		if err != nil {
			t.Fatal(err)
		}
		rows := make([]string, p.Size.Y)
		for y := range rows {
			for x := range p.Size.X {
				r, _, _, _ := img.At(x, y).RGBA()
				rows[y] += string(rune(r >> 8))
			}
		}
		if actual := strings.Join(rows, " "); actual != expected {
			t.Errorf("orientation %d: pixel rows = %q, expected %q", tag, actual, expected)
		}
	}
}

func TestRotatedPhotoRemainsJPEG(t *testing.T) {
	var out bytes.Buffer
	if err := jpeg.Encode(&out, image.NewRGBA(image.Rect(0, 0, 4000, 20)), nil); err != nil {
		t.Fatal(err)
	}
	tiff := encodeEXIF(binary.LittleEndian, "II", 6)
	segment := append(binary.BigEndian.AppendUint16([]byte{0xff, 0xe1}, uint16(len(tiff)+8)), "Exif\x00\x00"+string(tiff)...)
	p, err := prepareBytes(slices.Insert(out.Bytes(), 2, segment...))
	if err != nil || p.MIMEType != "image/jpeg" || p.OriginalSize != image.Pt(20, 4000) || p.Size != image.Pt(10, 2000) {
		t.Errorf("MIMEType = %s, Size = %v, OriginalSize = %v, error = %v; expected a 10x2000 JPEG from 20x4000", p.MIMEType, p.Size, p.OriginalSize, err)
	}
}

func encodeGIF(t testing.TB, frames int) []byte {
	frame := image.NewPaletted(image.Rect(0, 0, 40, 40), palette.Plan9)
	frame.Set(1, 1, color.White)
	var out bytes.Buffer
	if err := gif.EncodeAll(&out, &gif.GIF{Image: slices.Repeat([]*image.Paletted{frame}, frames), Delay: make([]int, frames)}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestOnlyCompleteSingleFrameGIFIsPassedThrough(t *testing.T) {
	singleFrame := encodeGIF(t, 1)
	for _, test := range []struct {
		data     []byte
		mimeType string
		animated bool
	}{{singleFrame, "image/gif", false}, {singleFrame[:len(singleFrame)-1], "image/png", false}, {encodeGIF(t, 3), "image/png", true}} {
		if p, err := prepareBytes(test.data); err != nil || p.MIMEType != test.mimeType || p.Animated != test.animated {
			t.Errorf("Prepare returned MIMEType %s, Animated %v, error %v; expected %s, %v", p.MIMEType, p.Animated, err, test.mimeType, test.animated)
		}
	}
}

func TestTooManyPixelsAreRejectedBeforeDecoding(t *testing.T) {
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, 10_001), 10_000)
	file := append([]byte("\x89PNG\r\n\x1a\n"), encodePNGChunk("IHDR", append(header, 8, 2, 0, 0, 0))...)
	if _, err := prepareBytes(file); api.CodeOf(err) != api.QuotaExceeded || !strings.Contains(err.Error(), "10001x10000") {
		t.Errorf("Prepare returned %v, expected QuotaExceeded for 10001x10000", err)
	}
}

func FuzzPrepare(f *testing.F) {
	stored := encodePNG(f, image.NewGray(image.Rect(0, 0, 3, 2)))
	f.Add(slices.Insert(stored, pngHeaderSize, encodePNGChunk("eXIf", encodeEXIF(binary.BigEndian, "MM", 6))...))
	f.Add(encodeGIF(f, 2))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := prepareBytes(data)
		if err != nil {
			return
		}
		_, format, err := image.Decode(bytes.NewReader(p.Data))
		if err != nil || "image/"+format != p.MIMEType || max(p.Size.X, p.Size.Y) > imageconv.MaxSidePixels {
			t.Fatalf("Prepare returned format %s, size %v, MIMEType %s, decode error %v; expected a matching type and no side above MaxSide", format, p.Size, p.MIMEType, err)
		}
	})
}
