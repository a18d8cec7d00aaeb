
// This file runs last, because section and row links depend on the visibility and height of the sections.

function renderSectionLinks() {
  for (const heading of document.querySelectorAll("section:not([hidden]) > h2")) {
    heading.tabIndex = -1;
    const link = Object.assign(createElement("a", "", heading.firstChild.data), { href: `#${heading.id}` });
    getById("sections").append(link);
  }
}

renderSectionLinks();
addEventListener("hashchange", openLinkedRow);
openLinkedRow();
