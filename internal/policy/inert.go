package policy

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// isInertChange reports whether change to the slash-separated path file cannot affect what the
// program that loads the file executes.
func isInertChange(file string, change ContentChange) bool {
	switch {
	case change.Before.Equal(change.After):
		return true
	case !change.Before.Mode.IsRegular() || !change.After.Mode.IsRegular():
		return false
	case strings.HasSuffix(file, "/.vscode/settings.json"):
		before, beforeOK := listActiveSettings(change.Before.Content)
		after, afterOK := listActiveSettings(change.After.Content)
		return beforeOK && afterOK && slices.Equal(before, after)
	}
	name := path.Base(file)
	return isLFSHook(name, change.After) && (change.Before.Removed || isLFSHook(name, change.Before))
}

// isLFSHook reports whether state is the hook name as git-lfs-install(1) writes it. Every git-lfs
// command installs these hooks, which only call the user's own git-lfs. Its versions differ in the
// error message.
func isLFSHook(name string, state FileState) bool {
	if !slices.Contains([]string{"pre-push", "post-checkout", "post-commit", "post-merge"}, name) {
		return false
	}
	const message = `"(?:[\w .,;:'()/-]|\\n)*"`
	const printMessage = `(?:echo >&2 |printf >&2 (?:"\\n%s\\n\\n" )?)` + message
	matched, _ := regexp.Match(`^#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ `+printMessage+`; exit 2; \}\ngit lfs `+name+` "\$@"\n?$`, state.Content)
	return matched
}

// listActiveSettings returns the members of a VS Code settings file that are not known to be inert,
// in order and without comments or whitespace. ok is false if data is not a JSONC object.
func listActiveSettings(data []byte) (settings []string, ok bool) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, true
	}
	// VS Code ends a line comment at these characters too, so it could load a setting that hujson skips.
	if bytes.ContainsAny(bytes.ReplaceAll(data, []byte("\r\n"), nil), "\r\u2028\u2029") {
		return nil, false
	}
	root, err := hujson.Parse(append(bytes.Clone(bytes.TrimPrefix(data, []byte("\uFEFF"))), '\n'))
	object, isObject := root.Value.(*hujson.Object)
	if err != nil || !isObject {
		return nil, false
	}
	root.Minimize()
	return appendActiveSettings(nil, "", object), true
}

func appendActiveSettings(settings []string, language string, object *hujson.Object) []string {
	for _, member := range object.Members {
		key := member.Name.Value.(hujson.Literal).String()
		if overrides, isObject := member.Value.Value.(*hujson.Object); isObject && language == "" && strings.HasPrefix(key, "[") && strings.HasSuffix(key, "]") {
			settings = appendActiveSettings(settings, key, overrides)
		} else if !isInertEditorSetting(key) {
			settings = append(settings, language+member.Name.String()+member.Value.String())
		}
	}
	return settings
}

// inertEditorSettings are prefixes of VS Code settings that name no program, arguments or
// environment (https://code.visualstudio.com/docs/reference/default-settings). Extensions can
// define any key, so an unlisted key counts as executable.
const inertEditorSettings = `editor. diffEditor. files. search. explorer. breadcrumbs. outline. problems. emmet. scm. window.title
	workbench.color workbench.editor. workbench.iconTheme workbench.tree. notebook.format notebook.codeActionsOnSave
	css. scss. less. html.format. json.format. yaml.customTags yaml.format. markdown.validate. markdownlint.ignore
	javascript.format. javascript.preferences. javascript.suggest. javascript.inlayHints. javascript.updateImportsOnFileMove.
	typescript.format. typescript.preferences. typescript.suggest. typescript.inlayHints. typescript.updateImportsOnFileMove.
	js/ts.format. js/ts.preferences. js/ts.suggest. js/ts.inlayHints. git.branchProtection git.ignoreLimitWarning git.inputValidation
	cSpell.words cSpell.ignore cSpell.language eslint.validate eslint.format.enable stylelint.validate peacock. todo-tree.highlights.
	prettier.semi prettier.singleQuote prettier.tabWidth prettier.printWidth prettier.trailingComma prettier.useTabs
	python.analysis.typeCheckingMode python.analysis.inlayHints. python.analysis.autoImportCompletions rust-analyzer.inlayHints.
	tailwindCSS.classAttributes tailwindCSS.includeLanguages tailwindCSS.experimental.classRegex C_Cpp.errorSquiggles
	java.compile.nullAnalysis. java.completion. java.inlayHints. java.saveActions. java.sources.organizeImports. go.inlayHints.`

func isInertEditorSetting(key string) bool {
	return slices.ContainsFunc(strings.Fields(inertEditorSettings), func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
