"use strict";

// html.go concatenates these files into one script. This file holds the data and the shared helpers.

const getById = (id) => document.getElementById(id);

// The data is an htmlData from html.go. Go encodes a nil slice as null.
const data = JSON.parse(getById("data").textContent);
const hosts = data.hosts ?? [];
const columns = data.columns ?? [];
const processes = data.processes ?? [];

const outcomeSymbols = { pass: "✓", fail: "✖", skip: "–", xfail: "◇", flaky: "↻", notrun: "!", allowed: "◇" };

// createElement returns a new element and omits falsy children.
// Strings become text nodes, so test output is never parsed as markup.
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function createButton(className, onClick, ...children) {
  const element = createElement("button", className, ...children);
  element.type = "button";
  element.addEventListener("click", onClick);
  return element;
}

function createOutput(text) {
  const output = createElement("pre", "", text);
  output.tabIndex = 0; // Focusable, so that the keyboard can scroll it.
  return output;
}

// createTime formats an RFC 3339 timestamp in the browser's time zone.
function createTime(timestamp) {
  const text = new Date(timestamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  return Object.assign(createElement("time", "", text), { dateTime: timestamp });
}

// setTabStop makes element the only tab stop among the matches of selector in container (a roving tabindex).
function setTabStop(container, selector, element) {
  container.querySelector(`${selector}[tabindex="0"]`)?.setAttribute("tabindex", "-1");
  element?.setAttribute("tabindex", "0");
}

// moveFocus handles a key press. targetGetters maps key names to functions that return the element to focus.
function moveFocus(event, targetGetters) {
  if (event.altKey || event.ctrlKey || event.metaKey || !Object.hasOwn(targetGetters, event.key)) return;
  event.preventDefault();
  targetGetters[event.key]()?.focus();
}

function formatMinutes(seconds) {
  return `${Math.floor(seconds / 60)}m${Math.floor(seconds % 60)}s`;
}

function formatSeconds(seconds = 0) {
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)}h${formatMinutes(seconds % 3600)}`;
  if (seconds >= 60) return formatMinutes(seconds);
  return `${seconds.toFixed(2)}s`;
}

function formatBytes(bytes) {
  if (bytes >= 2 ** 30) return `${(bytes / 2 ** 30).toFixed(1)}GiB`;
  return `${Math.round(bytes / 2 ** 20)}MiB`;
}

function abbreviateId(id) {
  return /^(GPU|MIG)-/.test(id) ? id.slice(0, 12) : id;
}

function formatHostName(host) {
  return host?.shard ? `${host.name}, shard ${host.shard.index}/${host.shard.total}` : host?.name;
}

// joinFields joins the truthy fields into one line.
function joinFields(...fields) {
  return fields.filter(Boolean).join(" · ");
}
