// Making elements, and text for numbers. Names reach the page only as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// With enough digits to show a hundredth of `spread`, as for 101325.4 Pa that varies by 10.
export function number(value, spread = Math.abs(value) / 100) {
  if (!Number.isFinite(value)) return "–";
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(spread)) + 3;
  const rounded = Number(value.toPrecision(Math.min(Math.max(digits || 1, 1), 10)));
  const size = Math.abs(rounded);
  return size && (size < 1e-4 || size >= 1e10) ? rounded.toExponential() : String(rounded);
}

export const withUnits = ({ name, units }) => (units ? `${name} [${units}]` : name);

// The least and the greatest of those that are finite.
export function extremes(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return [low, high];
}
