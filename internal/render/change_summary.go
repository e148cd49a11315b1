package render

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"belay/api"
)

// Line limits for a summary of changes.
const (
	maxListedPaths   = 5   // per call in a history listing
	maxReportedPaths = 20  // for a call that has just completed
	maxDetailPaths   = 100 // for the detail view of one call
	unlimitedPaths   = math.MaxInt
)

// A changeGroup is a run of adjacent changes that is summarized in one line.
type changeGroup struct {
	changes []*api.Change
	// truncated is set if the list of changes was truncated, so the group may have more members.
	truncated bool
}

// summarizeChanges summarizes changes, a prefix of the call's total changes, in at most maxLines lines, plus
// one line for the total if any are omitted. It lists each path if they fit, and otherwise counts them by
// directory. Ignored files get a fraction of the lines and a Git directory gets one, because builds and
// commits change many.
func (p *Page) summarizeChanges(tool string, changes []*api.Change, total, maxLines int) (lines []string) {
	p.summarizedChanges = true
	var ordinary, ignored, git []*api.Change
	for _, change := range changes {
		switch {
		case findGitDir(change.GetPath()) != "":
			git = append(git, change)
		case change.GetIgnored():
			ignored = append(ignored, change)
		default:
			ordinary = append(ordinary, change)
		}
	}
	groups := slices.Concat(groupByDir(ordinary, maxLines), groupByDir(ignored, 1+min(maxLines, maxDetailPaths)/5), groupBy(git, findGitDir))
	if len(groups) > 0 {
		groups[len(groups)-1].truncated = total > len(changes)
	}
	for _, group := range groups[:min(len(groups), maxLines)] {
		lines = append(lines, p.formatGroup(tool, group))
	}
	if len(groups) > maxLines || total > len(changes) {
		lines = append(lines, pluralize(total, "path")+" in all")
	}
	return lines
}

// writeChangeSummary writes the result of summarizeChanges.
func (p *Page) writeChangeSummary(indent, tool string, changes []*api.Change, total, maxLines int) {
	for _, line := range p.summarizeChanges(tool, changes, total, maxLines) {
		p.writeLine("%s%s", indent, line)
	}
}

// groupByDir groups changes by the deepest directory level that yields at most maxLines groups, or by the top
// level if none does.
func groupByDir(changes []*api.Change, maxLines int) []changeGroup {
	var groups []changeGroup
	for depth, deeper := 1, true; deeper; depth++ {
		deeper = false
		finer := groupBy(changes, func(path string) string {
			names := strings.SplitAfterN(path, "/", depth+1)
			if len(names) <= depth {
				return path
			}
			deeper = true
			return strings.TrimSuffix(path, names[depth])
		})
		if len(finer) > maxLines && groups != nil {
			break
		}
		groups = finer
	}
	return groups
}

// groupBy groups adjacent changes whose paths have the same key.
func groupBy(changes []*api.Change, key func(path string) string) (groups []changeGroup) {
	last := ""
	for i, change := range changes {
		if next := key(change.GetPath()); i == 0 || next != last {
			groups, last = append(groups, changeGroup{}), next
		}
		group := &groups[len(groups)-1]
		group.changes = append(group.changes, change)
	}
	return groups
}

func (p *Page) formatGroup(tool string, group changeGroup) string {
	first := group.changes[0]
	verb := first.GetChange()
	if slices.ContainsFunc(group.changes, func(change *api.Change) bool { return change.GetChange() != verb }) {
		verb = "changed"
	} else if tool == "undo" && verb != "deleted" {
		verb = "restored"
	}
	if len(group.changes) == 1 {
		return p.colorizeChange(verb) + " " + api.ShowPath(first.GetPath())
	}
	number := fmt.Sprint(len(group.changes))
	if group.truncated {
		number += "+"
	}
	if gitDir := findGitDir(first.GetPath()); gitDir != "" {
		return p.colorize(dim, fmt.Sprintf("changed %s paths in %s", number, api.ShowPath(gitDir)))
	}
	if first.GetIgnored() {
		number += " ignored"
	}
	return fmt.Sprintf("%s %s paths in %s", p.colorizeChange(verb), number, api.ShowPath(findCommonDir(group.changes)))
}

// findCommonDir returns the deepest directory that contains all the paths, with a trailing slash.
func findCommonDir(changes []*api.Change) string {
	dir := changes[0].GetPath()
	for _, change := range changes {
		for !strings.HasSuffix(dir, "/") || !strings.HasPrefix(change.GetPath(), dir) {
			dir = dir[:strings.LastIndex(strings.TrimSuffix(dir, "/"), "/")+1]
			if dir == "" {
				return "./"
			}
		}
	}
	return dir
}

// findGitDir returns the .git directory that contains path, or "".
func findGitDir(path string) string {
	if parent, _, inGit := strings.Cut("/"+path, "/.git/"); inGit {
		return (parent + "/.git")[1:]
	}
	return ""
}
