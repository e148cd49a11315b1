package authority

import (
	"crypto/sha1" //nolint:gosec // the format's checksum
	"encoding/asn1"
	"encoding/binary"
	"slices"
	"strconv"
)

// ExtendKeyStore returns a Java key store that contains authorities and the certificates in the JDK's cacerts file.
//
// The result is in the JKS format, which every JDK reads: see sun.security.provider.JavaKeyStore.engineStore.
func ExtendKeyStore(cacerts []byte, authorities []*Authority) []byte {
	const magic, version, trustedCertificateTag = 0xfeedfeed, 2, 2
	certificates := scanCertificates(cacerts)
	for _, a := range authorities {
		certificates = append(certificates, a.certificate.Raw)
	}
	var store []byte
	appendInt := func(value uint32) { store = binary.BigEndian.AppendUint32(store, value) }
	appendString := func(text string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(text))), text...) }
	appendInt(magic)
	appendInt(version)
	appendInt(uint32(len(certificates)))
	for index, certificate := range certificates {
		appendInt(trustedCertificateTag)
		appendString(strconv.Itoa(index))               // the alias
		store = binary.BigEndian.AppendUint64(store, 0) // the creation time
		appendString("X.509")
		appendInt(uint32(len(certificate)))
		store = append(store, certificate...)
	}
	const password = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00t" // the JDK's default, in UTF-16
	checksum := sha1.Sum(slices.Concat([]byte(password+"Mighty Aphrodite"), store))
	return append(store, checksum[:]...)
}

// scanCertificates returns the DER certificates that data embeds. A cacerts file stores them unencrypted, whether it
// is in the JKS format or, since JDK 18, in PKCS #12.
func scanCertificates(data []byte) (certificates [][]byte) {
	for len(data) > 2 {
		var certificate struct {
			Content   asn1.RawValue
			Algorithm struct{ ID asn1.ObjectIdentifier }
			Signature asn1.BitString
		}
		if data[0] == 0x30 && data[1] == 0x82 { // a SEQUENCE with a two-byte length
			if rest, err := asn1.Unmarshal(data, &certificate); err == nil {
				certificates, data = append(certificates, data[:len(data)-len(rest)]), rest
				continue
			}
		}
		data = data[1:]
	}
	return certificates
}
