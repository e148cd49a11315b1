#include "textflag.h"

#define SYS_CLONE 220

// func cloneOnStack(flags, stackTop uintptr, entry func(*cloneArgs), args *cloneArgs) int
TEXT ·cloneOnStack(SB), NOSPLIT|NOFRAME, $0-40
	MOVD flags+0(FP), R0
	MOVD stackTop+8(FP), R1
	SUB  $32, R1           // spill space for entry's argument
	MOVD entry+16(FP), R26 // the child inherits R26 and R9
	MOVD args+24(FP), R9
	MOVD ZR, R2
	MOVD ZR, R3
	MOVD ZR, R4
	MOVD $SYS_CLONE, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+32(FP)
	RET

child:
	// Call a func value as specified in cmd/compile/abi-internal.md.
	MOVD R9, R0
	MOVD (R26), R9
	BL   (R9)
	UNDEF
