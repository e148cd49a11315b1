//go:build !linux

package undo

// findWriters finds no process, because only Linux lists the open files of processes in /proc.
func findWriters([]string) map[string]string { return nil }
