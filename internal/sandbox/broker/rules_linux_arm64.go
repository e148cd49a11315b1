package broker

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

// kernelLargeFile is the kernel's O_LARGEFILE, which x/sys defines as 0.
const kernelLargeFile = 0o400000

// buildLegacyRules returns nil: arm64 has only the *at variants.
func buildLegacyRules() []rule { return nil }

func buildLegacyTruncationRules() []rule { return nil }

func buildLegacyReadRules() []rule { return nil }
