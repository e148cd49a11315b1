package proxy

import (
	"net"
	"net/netip"
	"slices"
	"sync"
)

// A Scope classifies an IP address by the network that it belongs to.
type Scope string

// The scopes.
const (
	Public    Scope = "public"
	Private   Scope = "private"  // a private network, or any interface address of this machine
	Loopback  Scope = "loopback" // this machine
	LinkLocal Scope = "link-local"
	Reserved  Scope = "reserved" // a non-unicast or special-purpose address, or a cloud metadata service
)

type addressBlock struct {
	prefix netip.Prefix
	scope  Scope
}

// specialBlocks lists the IANA special-purpose blocks that netip does not classify. The first match applies.
var specialBlocks = sync.OnceValue(func() (blocks []addressBlock) {
	add := func(scope Scope, prefixes ...string) {
		for _, prefix := range prefixes {
			blocks = append(blocks, addressBlock{netip.MustParsePrefix(prefix), scope})
		}
	}
	add(Reserved, "100.100.100.200/32", "168.63.129.16/32", "fd00:ec2::/32") // metadata services
	add(Reserved, "0.0.0.0/8", "192.0.0.0/24", "240.0.0.0/4", "2001::/32")
	// Documentation ranges are never routed publicly, so some networks use them as private ranges.
	add(Private, "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24", "2001:db8::/32")
	add(Private, "100.64.0.0/10", "198.18.0.0/15", "64:ff9b:1::/48", "fec0::/10")
	return blocks
})

// classifyAddress returns the scope of address. localAddresses are the machine's interface addresses.
func classifyAddress(address netip.Addr, localAddresses []netip.Addr) Scope {
	address = extractIPv4(address.Unmap().WithZone(""))
	switch {
	case address.IsLoopback(), address.IsUnspecified(): // a connection to 0.0.0.0 goes to this machine
		return Loopback
	case address.IsLinkLocalUnicast():
		return LinkLocal
	}
	for _, block := range specialBlocks() {
		if block.prefix.Contains(address) {
			return block.scope
		}
	}
	switch {
	case address.IsPrivate(), slices.Contains(localAddresses, address):
		return Private
	case !address.IsGlobalUnicast(), address.Is6() && address.As16()[0]>>5 != 1: // only 2000::/3 is allocated
		return Reserved
	}
	return Public
}

// extractIPv4 returns the IPv4 address embedded in a NAT64 or 6to4 address, and any other address unchanged.
func extractIPv4(address netip.Addr) netip.Addr {
	bytes := address.As16()
	switch {
	case [12]byte(bytes[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case bytes[0] == 0x20 && bytes[1] == 0x02:
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return address
}

// listLocalAddresses returns the addresses of the machine's interfaces, or nil on error.
func listLocalAddresses() (localAddresses []netip.Addr) {
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			localAddresses = append(localAddresses, prefix.Addr())
		}
	}
	return localAddresses
}
