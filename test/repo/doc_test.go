// Package repo_test tests the repository itself: import layers, docs, packaging and deployment
// files.
package repo_test
