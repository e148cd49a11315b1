#include "textflag.h"

#define SYS_CLONE 56

// func cloneOnStack(flags, stackTop uintptr, entry func(*cloneArgs), args *cloneArgs) int
TEXT ·cloneOnStack(SB), NOSPLIT|NOFRAME, $0-40
	MOVQ flags+0(FP), DI
	MOVQ stackTop+8(FP), SI
	SUBQ $16, SI           // spill space for entry's argument
	MOVQ entry+16(FP), R12 // the child inherits R12 and R13
	MOVQ args+24(FP), R13
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_CLONE, AX
	SYSCALL
	TESTQ AX, AX
	JZ   child
	MOVQ AX, ret+32(FP)
	RET

child:
	// Call a func value as specified in cmd/compile/abi-internal.md.
	MOVQ  R12, DX
	MOVQ  R13, AX
	XORPS X15, X15
	MOVQ  (DX), R12
	CALL  R12
	INT   $3
