package proxy

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// Constants of SOCKS5 (RFC 1928) and its username/password authentication (RFC 1929).
const (
	socksVersion    = 5
	passwordVersion = 1

	methodNone          = 0
	methodPassword      = 2
	methodNotAcceptable = 0xff

	commandConnect = 1

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	replySucceeded      = 0
	replyNotAllowed     = 2
	replyUnreachable    = 4
	replyUnknownCommand = 7
	replyUnknownAddress = 8
)

func (s *Server) serveSOCKS(conn *bufferedConn) {
	client := &socksClient{conn: conn}
	credential := s.authenticateSOCKS(client, conn)
	if credential == nil {
		return
	}
	address, reply := client.readRequest()
	if client.err != nil || reply != replySucceeded {
		client.writeReply(reply)
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	t, err := credential.openTunnel(address, false)
	if _, denied := errors.AsType[deniedError](err); denied {
		client.writeReply(replyNotAllowed)
	} else if err != nil {
		client.writeReply(replyUnreachable)
	} else {
		client.writeReply(replySucceeded)
		credential.serveTunnel(conn, t)
	}
}

// authenticateSOCKS negotiates an authentication method with client and returns its credential, or nil.
func (s *Server) authenticateSOCKS(client *socksClient, conn net.Conn) *Credential {
	client.read(1) // the version, which demuxListener has checked
	methods := client.readLengthPrefixed()
	if !slices.Contains(methods, methodPassword) {
		if credential := s.findCredential("", conn); credential != nil && slices.Contains(methods, methodNone) {
			client.write(socksVersion, methodNone)
			return credential
		}
		client.write(socksVersion, methodNotAcceptable)
		return nil
	}
	client.write(socksVersion, methodPassword)
	version, _, password := client.read(1)[0], client.readLengthPrefixed(), client.readLengthPrefixed()
	credential := s.findCredential(string(password), conn)
	if credential == nil || version != passwordVersion {
		client.write(passwordVersion, 1)
		return nil
	}
	client.write(passwordVersion, 0)
	return credential
}

// A socksClient stores its first I/O error in err. After that, reads return zeros and writes are no-ops.
type socksClient struct {
	conn io.ReadWriter
	err  error
}

// readRequest returns the requested host and port, or the reply code that rejects the request.
func (c *socksClient) readRequest() (address string, reply byte) {
	header := c.read(4)
	var host string
	switch header[3] {
	case addressIPv4:
		host = netip.AddrFrom4([4]byte(c.read(4))).String()
	case addressIPv6:
		host = netip.AddrFrom16([16]byte(c.read(16))).String()
	case addressName:
		host = string(c.readLengthPrefixed())
	default:
		return "", replyUnknownAddress
	}
	port := binary.BigEndian.Uint16(c.read(2))
	if header[0] != socksVersion || header[1] != commandConnect {
		return "", replyUnknownCommand
	}
	return net.JoinHostPort(host, strconv.Itoa(int(port))), replySucceeded
}

// writeReply sends reply with a zero bound address, so that the real one is not disclosed to the command.
func (c *socksClient) writeReply(reply byte) {
	c.write(socksVersion, reply, 0, addressIPv4, 0, 0, 0, 0, 0, 0)
}

func (c *socksClient) read(n int) []byte {
	data := make([]byte, n)
	if c.err == nil {
		_, c.err = io.ReadFull(c.conn, data)
	}
	return data
}

// readLengthPrefixed reads a length byte and then that many bytes.
func (c *socksClient) readLengthPrefixed() []byte { return c.read(int(c.read(1)[0])) }

func (c *socksClient) write(data ...byte) {
	if c.err == nil {
		_, c.err = c.conn.Write(data)
	}
}
