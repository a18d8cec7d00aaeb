package config

import (
	"strings"
	"testing"
)

func TestRuleReasonIsOneLineOfText(t *testing.T) {
	c, err := Parse(FileName, "", []byte(`rule = [{xfail_if = "target=~'^cu'", reason = " a\n\tb\u001b[2J "}]`))
	if err != nil {
		t.Fatal(err)
	}
	if rule := c.Rules[0]; rule.Reason != `a b\x1b[2J` || rule.XFailCondition.String() != "target=~'^cu'" {
		t.Errorf("got the reason %q and the condition %q", rule.Reason, rule.XFailCondition)
	}
}

func TestParseRejectsInvalidConditionsAndReasons(t *testing.T) {
	for keys, expected := range map[string]string{
		`xfail_if = ["cuda", "rocm"]`:   "join expressions with",
		`xfail_if = ""`:                 "no name",
		`xfail_if = "!(target==cdua)"`:  `did you mean "cuda"`,
		`requires = ["(cuda", "rocm)"]`: "no matching )",
		`requires = []`:                 "needs an expression",
		`reason = true`:                 "must be a string",
	} {
		_, err := Parse(FileName, "", []byte("[[rule]]\n"+keys))
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: got %v, expected %s", keys, err, expected)
		}
	}
}
