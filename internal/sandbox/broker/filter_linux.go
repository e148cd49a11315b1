package broker

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A rule selects the seccomp action for a system call. The first rule of a call whose conditions all match applies; if
// none matches, the filter's default action does.
type rule struct {
	syscallNumber uint32
	conditions    []condition
	action        uint32
	handle        func(*call) error
}

// A condition matches if the low 32 bits of an argument, ANDed with mask, equal value; negate inverts the result. The
// kernel ignores the high bits of every argument that a rule tests.
type condition struct {
	argumentIndex uint32
	mask, value   uint32
	negate        bool
}

func argEquals(argument, value uint32) condition {
	return condition{argument, ^uint32(0), value, false}
}
func argDiffers(argument, value uint32) condition {
	return condition{argument, ^uint32(0), value, true}
}
func argHasBits(argument, bits uint32) condition   { return condition{argument, bits, 0, true} }
func argLacksBits(argument, bits uint32) condition { return condition{argument, bits, 0, false} }

func allowSyscall(number uint32, conditions ...condition) rule {
	return rule{syscallNumber: number, conditions: conditions, action: unix.SECCOMP_RET_ALLOW}
}

// failSyscall returns a rule that skips the call and returns errno. An errno of 0 reports success.
func failSyscall(number uint32, errno unix.Errno, conditions ...condition) rule {
	return rule{syscallNumber: number, conditions: conditions, action: unix.SECCOMP_RET_ERRNO | uint32(errno)}
}

func notifyBroker(number uint32, handle func(*call) error, conditions ...condition) rule {
	return rule{syscallNumber: number, conditions: conditions, action: unix.SECCOMP_RET_USER_NOTIF, handle: handle}
}

// Offsets in struct seccomp_data on a little-endian architecture.
const (
	numberOffset    = 0
	archOffset      = 4
	argumentsOffset = 16
)

// lastKnownSyscall is the highest system call number that the rules account for. Higher numbers, such as setxattrat,
// and calls of other ABIs fail with ENOSYS, so programs fall back as they do on an older kernel.
const lastKnownSyscall = unix.SYS_MSEAL

// BuildFilter returns the seccomp program for commands confined with the features f.
func BuildFilter(f Features) []unix.SockFilter {
	rules := f.buildRules()
	if !f.Broker {
		for i, r := range rules {
			if r.handle != nil {
				rules[i] = allowSyscall(r.syscallNumber, r.conditions...)
			}
		}
	}
	return compileFilter(rules, unix.SECCOMP_RET_ALLOW)
}

func compileFilter(rules []rule, defaultAction uint32) []unix.SockFilter {
	rulesByNumber := map[uint32][]rule{}
	var numbers []uint32
	for _, r := range rules {
		if rulesByNumber[r.syscallNumber] == nil {
			numbers = append(numbers, r.syscallNumber)
		}
		rulesByNumber[r.syscallNumber] = append(rulesByNumber[r.syscallNumber], r)
	}
	slices.Sort(numbers)
	unknown := emitReturn(unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS))
	return append([]unix.SockFilter{
		emitLoad(archOffset),
		emitJump(unix.BPF_JEQ, auditArch, 1, 0),
		unknown,
		emitLoad(numberOffset),
		emitJump(unix.BPF_JGT, lastKnownSyscall, 0, 1),
		unknown,
	}, compileSearch(numbers, rulesByNumber, defaultAction)...)
}

// compileSearch compiles a binary search for the system call number. The kernel evaluates a new filter once for every
// number, so the search depth adds to each command's start time.
func compileSearch(numbers []uint32, rulesByNumber map[uint32][]rule, defaultAction uint32) []unix.SockFilter {
	if len(numbers) > 4 {
		middle := len(numbers) / 2
		low, high := compileSearch(numbers[:middle], rulesByNumber, defaultAction), compileSearch(numbers[middle:], rulesByNumber, defaultAction)
		if len(low) <= 255 {
			return slices.Concat([]unix.SockFilter{emitJump(unix.BPF_JGE, numbers[middle], len(low), 0)}, low, high)
		}
		longJump := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JA, K: uint32(len(low))}
		return slices.Concat([]unix.SockFilter{emitJump(unix.BPF_JGE, numbers[middle], 0, 1), longJump}, low, high)
	}
	var program []unix.SockFilter
	for _, number := range numbers {
		body := compileRules(rulesByNumber[number], defaultAction)
		program = append(append(program, emitJump(unix.BPF_JEQ, number, 0, len(body))), body...)
	}
	return append(program, emitReturn(defaultAction))
}

// compileRules compiles the rules of one system call.
func compileRules(rules []rule, defaultAction uint32) []unix.SockFilter {
	var program []unix.SockFilter
	for _, r := range rules {
		rest := []unix.SockFilter{emitReturn(r.action)}
		for _, cond := range slices.Backward(r.conditions) {
			check := []unix.SockFilter{emitLoad(argumentsOffset + 8*cond.argumentIndex)}
			if cond.mask != ^uint32(0) {
				check = append(check, unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: cond.mask})
			}
			compare := emitJump(unix.BPF_JEQ, cond.value, 0, len(rest))
			if cond.negate {
				compare.Jt, compare.Jf = compare.Jf, compare.Jt
			}
			rest = append(append(check, compare), rest...)
		}
		program = append(program, rest...)
		if len(r.conditions) == 0 {
			return program
		}
	}
	return append(program, emitReturn(defaultAction))
}

func emitLoad(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

func emitJump(comparison uint16, value uint32, skipIfTrue, skipIfFalse int) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | comparison | unix.BPF_K, K: value, Jt: uint8(skipIfTrue), Jf: uint8(skipIfFalse)}
}

func emitReturn(result uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: result}
}
