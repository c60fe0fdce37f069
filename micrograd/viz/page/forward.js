// The formulas that the page can evaluate, by their names in micrograd's table of ops.
// There are no slopes here: each comes from Python, as a recipe made of these (see recipes.py).
"use strict";

const FORWARD = {
  add: ([a, b]) => a + b,
  subtract: ([a, b]) => a - b,
  multiply: ([a, b]) => a * b,
  divide: ([a, b]) => a / b,
  negative: ([x]) => -x,
  identity: ([x]) => x,
  abs: ([x]) => Math.abs(x),
  power: ([x, y]) => power(x, y),
  fixed_power: ([x, y]) => power(x, y),
  sqrt: ([x]) => Math.sqrt(x),
  cbrt: ([x]) => Math.cbrt(x),
  hypot: ([x, y]) => Math.hypot(x, y),
  exp: ([x]) => Math.exp(x),
  expm1: ([x]) => Math.expm1(x),
  log: ([x]) => Math.log(x),
  log1p: ([x]) => Math.log1p(x),
  log2: ([x]) => Math.log2(x),
  log10: ([x]) => Math.log10(x),
  sin: ([x]) => Math.sin(x),
  cos: ([x]) => Math.cos(x),
  tan: ([x]) => Math.tan(x),
  asin: ([x]) => Math.asin(x),
  acos: ([x]) => Math.acos(x),
  atan: ([x]) => Math.atan(x),
  atan2: ([y, x]) => Math.atan2(y, x),
  sinh: ([x]) => Math.sinh(x),
  cosh: ([x]) => Math.cosh(x),
  tanh: ([x]) => Math.tanh(x),
  asinh: ([x]) => Math.asinh(x),
  acosh: ([x]) => Math.acosh(x),
  atanh: ([x]) => Math.atanh(x),
  erf: ([x]) => erf(x),
  sigmoid: ([x]) => sigmoid(x),
  sigmoid_slope: ([x]) => sigmoid(x) * sigmoid(-x),
  tanh_slope: ([x]) => 4 * sigmoid(2 * x) * sigmoid(-2 * x),
  softplus: ([x]) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
  relu: ([x]) => Math.max(x, 0),
  maximum: ([a, b]) => (a >= b || a !== a ? a : b),
  minimum: ([a, b]) => (a <= b || a !== a ? a : b),
  step: ([x]) => (x > 0 ? 1 : x <= 0 ? 0 : NaN),
  sign: ([x]) => Math.sign(x),
  share: ([a, b]) => (a > b ? 1 : a < b ? 0 : a === b ? 0.5 : NaN),
  modulo: ([x, m]) => (x % m) + (wraps(x, m) ? m : 0),
  floor_divide: ([x, m]) => Math.round((x - (x % m)) / m) - (wraps(x, m) ? 1 : 0),
  total: (xs) => sum(xs),
  dot: ([bias, ...xs]) =>
    xs.slice(0, xs.length / 2).reduce((s, w, i) => s + w * xs[xs.length / 2 + i], bias),
  peak: (xs) => xs.reduce((a, b) => Math.max(a, b), -Infinity),
  take: ([i, ...xs]) => xs[i] ?? NaN,
  where: ([condition, a, b]) => (condition !== 0 ? a : b),
  less: ([a, b]) => Number(a < b),
  less_equal: ([a, b]) => Number(a <= b),
  equal: ([a, b]) => Number(a === b),
  not_equal: ([a, b]) => Number(a !== b),
  all_of: ([a, b]) => Number(a !== 0 && b !== 0),
  any_of: (xs) => Number(xs.some((x) => x !== 0)),
};

const sum = (xs) => xs.reduce((a, b) => a + b, 0);

// JavaScript has nan for these powers of 1, where Python has 1.
const power = (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y);

// Python's remainder has the sign of m, and JavaScript's that of x.
const wraps = (x, m) => x % m !== 0 && x < 0 !== m < 0;

function sigmoid(x) {
  const small = Math.exp(-Math.abs(x));
  return (x >= 0 ? 1 : small) / (1 + small);
}

function erf(x) {
  if (Math.abs(x) > 6) return Math.sign(x);
  let series = 0; // its terms all have one sign, so nothing cancels
  for (let k = 0, term = x; k < 150; term *= (2 * x * x) / (2 * ++k + 1)) series += term;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * series;
}
