// Strings become text nodes here, so nothing from a transcript is ever parsed.

type Attributes = Record<string, string | number>;
type Child = Node | string;

function fill<Made extends Element>(element: Made, attributes: Attributes, children: Child[]): Made {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

export function html(tag: string, attributes: Attributes = {}, ...children: Child[]): HTMLElement {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Sets lengths as fractions of the parent. The content security policy forbids a `style` attribute, but not this. */
export function place(element: HTMLElement, fractions: Record<string, number>): HTMLElement {
  for (const [name, fraction] of Object.entries(fractions)) element.style.setProperty(name, `${fraction * 100}%`);
  return element;
}
