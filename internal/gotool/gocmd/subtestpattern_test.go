package gocmd

import "testing"

func TestParseRulePattern(t *testing.T) {
	for _, c := range []struct {
		pattern, name               string
		wantWholeTest, wantFullName bool
	}{
		{"^TestA$", "TestA/x", true, true},
		{"(?i)testb|testa", "TestA/x", true, true},
		{"TestA/*", "TestA/x", true, true},
		{"^TestA(/|$)", "TestA/x", true, true},
		{"^TestA$/^x$", "TestA/x/y", false, true},
		{"^TestA$/^x$", "TestA/xy", false, false},
		{"^TestA$/^x$", "TestA", false, false},
		{"^TestA$/a b", "TestA/a_b", false, true},
		{"^TestB$|/^x$", "TestA/x", false, true},
	} {
		pattern, err := ParseRulePattern(c.pattern)
		if err != nil || pattern.MatchesWholeTest("TestA") != c.wantWholeTest ||
			pattern.MatchesFullName(c.name) != c.wantFullName {
			t.Errorf("%s on %s: want MatchesWholeTest %t, MatchesFullName %t; error %v",
				c.pattern, c.name, c.wantWholeTest, c.wantFullName, err)
		}
	}
}

func TestJoinSkipPatternsSortsByDepth(t *testing.T) {
	if got := JoinSkipPatterns([]string{"A/b/c", "", "(x|y)/z|A"}); got != "A|(x|y)/z|A/b/c" {
		t.Error(got)
	}
}
