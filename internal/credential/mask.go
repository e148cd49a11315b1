package credential

import (
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"

	"belay/internal/secret"
)

const minMaskedBytes = secret.MinMaskedBytes

// A masker overwrites secrets in an HTTP response.
type masker struct{ *secret.Masker }

func newMasker(secrets []string) *masker { return &masker{secret.NewMasker(secrets)} }

func (m *masker) maskHeader(header http.Header) {
	for name, values := range header {
		for index, value := range values {
			values[index] = m.MaskString(value)
		}
		// Canonicalization has changed the case of a secret in a name.
		if m.MatchesIgnoringCase(name) {
			delete(header, name)
		}
	}
}

// roundTrip sends request through next, and masks every part of the response.
func (m *masker) roundTrip(request *http.Request, next http.RoundTripper) (*http.Response, error) {
	// A secret could not be recognized in a part of a body, in another protocol or in an unknown compression.
	for _, name := range []string{"Range", "If-Range", "Upgrade", "Connection"} {
		request.Header.Del(name)
	}
	encoding := "identity"
	if strings.Contains(request.Header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	request.Header.Set("Accept-Encoding", encoding)
	// This hook runs before the one with which the proxy forwards an informational response.
	trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		m.maskHeader(http.Header(header))
		return nil
	}}
	response, err := next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
	if err != nil {
		return nil, errors.New(m.MaskString(err.Error())) // it can quote a malformed response
	}
	decoded, err := decodeBody(response)
	if err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	m.maskHeader(response.Header)
	m.maskHeader(response.Trailer)
	response.Body = &maskedBody{Closer: response.Body, masker: m, source: decoded, response: response}
	return response, nil
}

// decodeBody returns the uncompressed body of response, and updates its headers to match.
func decodeBody(response *http.Response) (decoded io.Reader, err error) {
	encoding := strings.ToLower(strings.Join(response.Header.Values("Content-Encoding"), ","))
	switch {
	case encoding == "", encoding == "identity":
		return response.Body, nil
	case response.ContentLength == 0, response.Request.Method == http.MethodHead, response.StatusCode == http.StatusNotModified:
		decoded = http.NoBody
	case encoding == "gzip":
		decoded, err = gzip.NewReader(response.Body)
	case encoding == "deflate":
		decoded, err = zlib.NewReader(response.Body)
	default:
		err = errors.New("the response has a Content-Encoding that was not requested, so it cannot be checked for secrets")
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength = -1
	return decoded, err
}

// A maskedBody masks a stream. It delays only the bytes that could be the start of a secret.
type maskedBody struct {
	io.Closer

	masker   *masker
	source   io.Reader
	response *http.Response
	stream   secret.StreamMasker
	// ready contains the masked bytes that were not yet returned.
	ready []byte
	err   error
}

func (b *maskedBody) Read(data []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil && len(data) > 0 {
		var count int
		count, b.err = b.source.Read(data)
		b.ready = b.stream.Mask(b.masker.Masker, data[:count])
		if errors.Is(b.err, io.EOF) {
			b.ready = append(b.ready, b.stream.Flush()...)
		}
	}
	count := copy(data, b.ready)
	b.ready = b.ready[count:]
	if len(b.ready) > 0 {
		return count, nil
	}
	return count, b.err
}

// Close closes the body and masks the trailers, which are complete only then.
func (b *maskedBody) Close() error {
	err := b.Closer.Close()
	b.masker.maskHeader(b.response.Trailer)
	return err
}
