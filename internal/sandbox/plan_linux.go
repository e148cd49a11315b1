package sandbox

import (
	"reflect"
	"unsafe"
)

// A plan is a list of system calls prepared for a cloned process. The Go runtime does not manage that process, so it
// must not allocate, lock, store a pointer or grow its stack.
type plan struct {
	steps []step
	// keepAlive references the memory that steps point to, so that it is not garbage collected.
	keepAlive []any
}

// A step is one system call.
type step struct {
	// operation describes the step in an error message.
	operation     string
	syscallNumber uintptr
	args          [6]uintptr
	// inputs replace arguments with the results of earlier steps.
	inputs [6]*int32
	result *int32
	// optional makes the plan continue if the call fails.
	optional bool
}

// A stepResult refers to the return value of a step, for use as an argument of a later step.
type stepResult struct{ value *int32 }

// add appends a step. Each argument is an int, a stepResult, a string or a heap pointer.
func (p *plan) add(operation string, number uintptr, args ...any) stepResult {
	s := step{operation: operation, syscallNumber: number, result: new(int32)}
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			s.args[i] = uintptr(arg)
		case stepResult:
			s.inputs[i] = arg.value
		case string:
			s.args[i] = uintptr(unsafe.Pointer(p.newCString(arg)))
		default:
			p.keepAlive = append(p.keepAlive, arg)
			s.args[i] = reflect.ValueOf(arg).Pointer()
		}
	}
	p.steps = append(p.steps, s)
	return stepResult{s.result}
}

// addOptional appends a step whose failure is ignored. Its result is then -1.
func (p *plan) addOptional(operation string, number uintptr, args ...any) {
	p.add(operation, number, args...)
	p.steps[len(p.steps)-1].optional = true
}

// storeResultAt makes the last step store its result in target, which a later step can point to.
func (p *plan) storeResultAt(target *int32) { p.steps[len(p.steps)-1].result = target }

func (p *plan) newCString(s string) *byte {
	text := &append([]byte(s), 0)[0]
	p.keepAlive = append(p.keepAlive, text)
	return text
}

// newCStringArray returns list as a NULL-terminated array of C strings, as execve expects.
func (p *plan) newCStringArray(list []string) **byte {
	pointers := make([]*byte, len(list)+1)
	for i, s := range list {
		pointers[i] = p.newCString(s)
	}
	return &pointers[0]
}
