// Numbers and colours, written as text.py and style.py write them for still pictures.
// Labels only ever reach the page as text nodes, never as HTML.

const $ = (id) => document.getElementById(id);

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Python's "%g".
function number(x, digits = 4) {
  if (!Number.isFinite(x)) return Number.isNaN(x) ? "nan" : x > 0 ? "inf" : "-inf";
  const [front, exponent] = x.toExponential(digits - 1).split("e");
  if (exponent >= -4 && exponent < digits) return String(Number(x.toPrecision(digits)));
  return `${Number(front)}e${exponent[0]}${exponent.slice(1).padStart(2, "0")}`;
}

const signed = (x) => (x > 0 ? "+" : "") + number(x);
const bracketed = (x) => (x < 0 ? `(${number(x)})` : number(x));
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const greatest = FORWARD.peak;
const least = (xs) => -greatest(xs.map((x) => -x));

// One number, or the range of many.
function span(xs) {
  if (!xs.length) return "–";
  if (xs.every((x) => Object.is(x + 0, xs[0] + 0))) return number(xs[0]);
  if (xs.some(Number.isNaN)) return "some nan";
  const ends = [least(xs), greatest(xs)];
  return [...new Set(ends.map((x) => number(x, 3)))].join(" … ");
}

function applied(op, operands) {
  const isInfix = ["+", "−", "×", "/", "%", "**"].includes(op) && operands.length > 1;
  return isInfix
    ? operands.map(bracketed).join(` ${op} `)
    : `${op}(${operands.map((x) => number(x)).join(", ")})`;
}

const largest = (grads) => Math.max(0, greatest(grads.filter(Number.isFinite).map(Math.abs)));

// From 0 to 1. The cube root keeps small gradients visible.
const strength = (grads, scale) => (scale ? Math.cbrt(Math.min(1, largest(grads) / scale)) : 0);

// The colour for the sign of some gradients, thinned with white.
function tint(grads, amount) {
  const rising = grads.some((g) => g > 0),
    falling = grads.some((g) => g < 0);
  const hue = rising === falling ? "mixed" : rising ? "positive" : "negative";
  return `color-mix(in srgb, var(--${hue}) ${100 * amount}%, white)`;
}
