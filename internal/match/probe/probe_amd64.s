#include "go_asm.h"
#include "textflag.h"

// PROBE sets each byte of out to the mask of buckets that accept both nibbles of the corresponding
// byte at base+AX. Every byte of Y8 must be 0x0f.
#define PROBE(base, low, high, out) \
	VMOVDQU (base)(AX*1), out; \
	VPSRLW  $4, out, Y12;      \
	VPAND   Y8, out, out;      \
	VPAND   Y8, Y12, Y12;      \
	VPSHUFB out, low, out;     \
	VPSHUFB Y12, high, Y12;    \
	VPAND   Y12, out, out

// func skipAVX2(f *Finder, text *byte, positions int) int
TEXT ·skipAVX2(SB), NOSPLIT, $0-32
	MOVQ f+0(FP), DI
	MOVQ text+8(FP), SI
	MOVQ positions+16(FP), CX

	VBROADCASTI128 (Finder_nibbles+0)(DI), Y0
	VBROADCASTI128 (Finder_nibbles+16)(DI), Y1
	VBROADCASTI128 (Finder_nibbles+32)(DI), Y2
	VBROADCASTI128 (Finder_nibbles+48)(DI), Y3
	VBROADCASTI128 (Finder_nibbles+64)(DI), Y4
	VBROADCASTI128 (Finder_nibbles+80)(DI), Y5
	VBROADCASTI128 (Finder_nibbles+96)(DI), Y6
	VBROADCASTI128 (Finder_nibbles+112)(DI), Y7
	MOVL           $0x0f, AX
	VMOVD          AX, X8
	VPBROADCASTB   X8, Y8
	VPXOR          Y9, Y9, Y9

	MOVQ (Finder_offsets+8)(DI), R8
	MOVQ (Finder_offsets+16)(DI), R9
	MOVQ (Finder_offsets+24)(DI), R10
	ADDQ SI, R8
	ADDQ SI, R9
	ADDQ SI, R10
	LEAQ -32(CX), DX // offset of the last vector
	XORL AX, AX

loop:
	// The hardware prefetcher stops at page boundaries in a mapped file.
	LEAQ       2048(AX), BX
	CMPQ       BX, DX
	CMOVQGT    DX, BX
	PREFETCHT0 (SI)(BX*1)
	PROBE(SI, Y0, Y1, Y10)
	PROBE(R8, Y2, Y3, Y11)
	VPAND      Y11, Y10, Y10
	PROBE(R9, Y4, Y5, Y11)
	VPAND      Y11, Y10, Y10
	PROBE(R10, Y6, Y7, Y11)
	VPAND      Y11, Y10, Y10
	VPCMPEQB   Y9, Y10, Y10
	VPMOVMSKB  Y10, BX
	INCL       BX // zero if all 32 positions failed; else the lowest set bit is the first match
	JNZ        found
	ADDQ       $32, AX
	CMPQ       AX, DX
	JLE        loop

	// The last vector overlaps the previous one, which had no match.
	CMPQ AX, CX
	JEQ  done
	MOVQ DX, AX
	JMP  loop

found:
	BSFL BX, BX
	ADDQ BX, AX

done:
	VZEROUPPER
	MOVQ AX, ret+24(FP)
	RET

// func Prefetch(text []byte)
TEXT ·Prefetch(SB), NOSPLIT, $0-24
	MOVQ text_base+0(FP), SI
	MOVQ text_len+8(FP), CX
	JMP  test

next:
	PREFETCHT1 (SI)
	ADDQ       $64, SI
	SUBQ       $64, CX

test:
	TESTQ CX, CX
	JG    next
	RET
