package render

import (
	"bufio"
	"strings"

	"github.com/gpurun/gpurun/internal/base/textfmt"
)

// An xmlWriter streams indented XML. encoding/xml is several times slower, which is significant at 100,000 results.
// out.Flush reports any write error.
type xmlWriter struct {
	out          *bufio.Writer
	elementStack []string
	// hasOpenTag is true if the ">" of the last start tag is not yet written.
	hasOpenTag bool
}

var (
	textEscaper      = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	attributeEscaper = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "\n", "&#xA;", "\t", "&#x9;")
)

func (x *xmlWriter) write(parts ...string) {
	text := x.out.AvailableBuffer()
	for _, part := range parts {
		text = append(text, part...)
	}
	_, _ = x.out.Write(text)
}

func (x *xmlWriter) writeIndent() {
	for range x.elementStack {
		x.write("  ")
	}
}

// startElement writes a start tag. attributes alternates names and values.
func (x *xmlWriter) startElement(name string, attributes ...string) {
	if x.hasOpenTag {
		x.write(">\n")
	}
	x.writeIndent()
	x.write("<", name)
	x.elementStack = append(x.elementStack, name)
	x.hasOpenTag = true
	x.addAttributes(attributes...)
}

// addAttributes adds name-value pairs to the open start tag.
func (x *xmlWriter) addAttributes(attributes ...string) {
	for i := 0; i < len(attributes); i += 2 {
		x.write(" ", attributes[i], `="`, escapeAttribute(attributes[i+1]), `"`)
	}
}

func escapeAttribute(text string) string {
	return attributeEscaper.Replace(textfmt.EscapeUnsafeRunes(text))
}

// endElement closes the innermost element.
func (x *xmlWriter) endElement() { x.endElementWithText("") }

// endElementWithText writes output, a test's output, as the only content of the innermost element, and closes it.
func (x *xmlWriter) endElementWithText(output string) {
	name := x.elementStack[len(x.elementStack)-1]
	x.elementStack = x.elementStack[:len(x.elementStack)-1]
	if x.hasOpenTag {
		x.write(">")
	} else {
		x.writeIndent()
	}
	if output != "" {
		x.write(textEscaper.Replace(textfmt.SanitizeFileOutput(output)))
	}
	x.write("</", name, ">\n")
	x.hasOpenTag = false
}
