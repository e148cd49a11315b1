package files_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/image/bmp"
	_ "golang.org/x/image/webp" // registers the decoder for viewImage

	"belay/internal/belaytest"
)

// viewImage writes content to shot.png and calls view_image. It returns the text and the image, if
// any, and checks that the image satisfies every provider's limits.
func viewImage(f belaytest.Fixture, mcpServer *belaytest.MCP, content string) (text, mimeType, sent string) {
	f.T.Helper()
	f.WriteFile("shot.png", content)
	result := mcpServer.CallTool("view_image", Args{"path": "shot.png"})
	if len(result.Content) == 1 {
		return result.Content[0].Text, "", ""
	}
	block := result.Content[1]
	data, err := base64.StdEncoding.DecodeString(block.Data)
	f.Must(err)
	img, format, err := image.Decode(bytes.NewReader(data))
	f.Must(err)
	size := img.Bounds().Size()
	if "image/"+format != block.MimeType || min(size.X, size.Y) < 1 || max(size.X, size.Y) > 2000 || len(block.Data) >= 5e6 ||
		!strings.Contains(result.Content[0].Text, fmt.Sprintf("%dx%d", size.X, size.Y)) {
		f.T.Errorf("view_image returned a %s of %v in %d bytes as %s, with text %q; expected a matching type, sides of 1 to 2000, under 5 MB and the size in the text", format, size, len(block.Data), block.MimeType, result.Content[0].Text)
	}
	return result.Content[0].Text, block.MimeType, string(data)
}

func encodeImage(f belaytest.Fixture, encode func(io.Writer, image.Image) error, img image.Image) string {
	var out strings.Builder
	f.Must(encode(&out, img))
	return out.String()
}

func encodeJPEG(w io.Writer, img image.Image) error { return jpeg.Encode(w, img, nil) }

func TestImageFormatIsDetectedFromContent(t *testing.T) {
	f := belaytest.NewFixture(t)
	mcpServer, small := f.MCP(), image.NewGray(image.Rect(0, 0, 64, 48))
	photo := encodeImage(f, encodeJPEG, small)
	if _, mimeType, sent := viewImage(f, mcpServer, photo); mimeType != "image/jpeg" || sent != photo {
		t.Errorf("a small JPEG was returned as %d bytes of %s, expected it unchanged", len(sent), mimeType)
	}
	if text, mimeType, _ := viewImage(f, mcpServer, encodeImage(f, bmp.Encode, small)); mimeType != "image/png" {
		t.Errorf("view_image returned a BMP as %q, expected image/png: %s", mimeType, text)
	}
	const webp = "RIFF\x1a\x00\x00\x00WEBPVP8L\x0d\x00\x00\x00\x2f\x00\x00\x00\x10\x07\x10\x11\x11\x88\x88\xfe\x07\x00"
	if text, mimeType, _ := viewImage(f, mcpServer, webp); mimeType != "image/webp" {
		t.Errorf("view_image returned a WebP as %q, expected image/webp: %s", mimeType, text)
	}
	validPNG := encodeImage(f, png.Encode, small)
	for content, expectedText := range map[string]string{"<html>404</html>": "<html>404", "": "empty", validPNG[:len(validPNG)/2]: "truncated", photo[:len(photo)-9]: "truncated"} {
		if text, mimeType, _ := viewImage(f, mcpServer, content); mimeType != "" || !strings.Contains(text, "INVALID_IMAGE") || !strings.Contains(text, expectedText) {
			t.Errorf("view_image returned %.20q as %q, expected no image and INVALID_IMAGE with the cause: %s", content, mimeType, text)
		}
	}
}

func TestLargeImagesAreScaledToTheLimits(t *testing.T) {
	f := belaytest.NewFixture(t)
	randomData := image.NewNRGBA(image.Rect(0, 0, 1900, 1900))
	_, _ = rand.NewChaCha8([32]byte{}).Read(randomData.Pix)
	mcpServer, encoder := f.MCP(), png.Encoder{CompressionLevel: png.NoCompression}
	for img, expectedText := range map[image.Image]string{
		image.NewGray(image.Rect(0, 0, 1200, 9000)): "image/png, 267x2000",
		image.NewGray(image.Rect(0, 0, 9000, 1)):    "image/png, 2000x1",
		randomData:                                  "image/jpeg, 1900x1900",
	} {
		size := img.Bounds().Size()
		if text, _, _ := viewImage(f, mcpServer, encodeImage(f, encoder.Encode, img)); !strings.Contains(text, fmt.Sprintf("png, %dx%d,", size.X, size.Y)) || !strings.HasSuffix(text, expectedText) {
			t.Errorf("view_image of a PNG of %v returned the text %s, expected the original size and the test case's suffix", size, text)
		}
	}
}

func TestImageWithinLimitsIsSentUnmodified(t *testing.T) {
	f := belaytest.NewFixture(t)
	mcpServer := f.MCP()
	// paddedPNG returns a small PNG, padded so that its base64 encoding has base64Size bytes.
	paddedPNG := func(encoded int) string {
		var file bytes.Buffer
		f.Must(png.Encode(&file, image.NewGray(image.Rect(0, 0, 8, 8))))
		return file.String() + strings.Repeat("\x00", encoded/4*3-file.Len())
	}
	pngOfWidth := func(width int) string { return encodeImage(f, png.Encode, image.NewGray(image.Rect(0, 0, width, 8))) }
	for content, fits := range map[string]bool{pngOfWidth(2000): true, pngOfWidth(2001): false, paddedPNG(5e6 - 4): true, paddedPNG(5e6): false} {
		if text, _, sent := viewImage(f, mcpServer, content); sent == "" || (sent == content) != fits {
			t.Errorf("view_image of %d bytes returned %d, expected the original only if it is within the size limit: %s", len(content), len(sent), text)
		}
	}
}
