// The field and its error bar: two maps or, for a field along a line, one chart.

import { Chart, MARGIN } from "./chart.js";
import { extremes, html, number, withUnits } from "./elements.js";

const SLENDER = 5; // width over height, from which each map takes a row of its own
const TALLEST = 55; // per cent of the window's height
const LEAST_USED = 0.6; // of a colour scale, below which it is drawn in; it widens at once

export class Maps {
  constructor(picture, pixels, parent) {
    this.panels = [picture.colours.field, picture.colours.std].map((colours) => new Panel(picture, pixels, colours));
    this.layers = this.panels.map((panel) => panel.markers);
    parent.classList.toggle("slender", picture.shape > SLENDER);
    parent.append(...this.panels.map((panel) => panel.element));
  }

  draw(variable, field, std) {
    this.panels[0].draw(withUnits(variable), field);
    this.panels[1].draw(`Error bar (one std) of ${withUnits(variable)}`, std);
  }
}

class Panel {
  constructor(picture, pixels, colours) {
    const [height, width] = picture.size;
    this.pixels = pixels;
    this.colours = new Uint32Array(new Uint8Array(colours.flat()).buffer);
    this.image = new ImageData(width, height);
    this.canvas = html("canvas", { width, height, role: "img" });
    this.markers = html("div", { class: "markers" });
    const map = html("div", { class: "map" }, this.canvas, this.markers);
    map.style.aspectRatio = picture.shape;
    map.style.maxWidth = `${TALLEST * picture.shape}vh`;
    const bar = html("canvas", { width: colours.length, height: 1 });
    bar.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(colours.flat()), colours.length), 0, 0);
    [this.title, this.range] = [html("b", {}), html("span", { class: "aside" })];
    this.ends = [html("span", {}), html("span", {})];
    const scale = html("div", { class: "scale" }, this.ends[0], bar, this.ends[1]);
    this.element = html("figure", {}, html("figcaption", {}, this.title, this.range), map, scale);
  }

  draw(title, values) {
    const [least, most] = extremes(values);
    const [low, high] = this.rescale(title, least, most);
    const top = this.colours.length - 1;
    const colourOf = (value) => this.colours[Math.round((top * (value - low)) / (high - low || 1))] ?? 0;
    const colours = Uint32Array.from(values, colourOf);
    const image = new Uint32Array(this.image.data.buffer);
    this.pixels.forEach((point, pixel) => (image[pixel] = point < 0 ? 0 : colours[point]));
    this.canvas.getContext("2d").putImageData(this.image, 0, 0);
    this.canvas.ariaLabel = this.title.textContent = title;
    this.range.textContent = `from ${number(least, high - low)} to ${number(most, high - low)}`;
    [low, high].forEach((end, index) => (this.ends[index].textContent = number(end, high - low)));
  }

  // The scale holds every value, and keeps still while it can.
  rescale(title, least, most) {
    const kept = title === this.title.textContent ? extremes([...this.scale, least, most]) : [least, most];
    this.scale = most - least < LEAST_USED * (kept[1] - kept[0]) ? [least, most] : kept;
    return this.scale;
  }
}

export class Line {
  constructor(picture, pixels, parent) {
    [this.picture, this.pixels] = [picture, pixels];
    this.chart = new Chart(withUnits(picture.axes[0]));
    this.layers = [html("div", { class: "markers" })];
    this.layers[0].style.inset = `auto ${MARGIN.right}px ${MARGIN.bottom + 6}px ${MARGIN.left}px`;
    this.chart.element.append(...this.layers);
    [this.title, this.range] = [html("b", {}), html("span", { class: "aside" })];
    parent.append(html("figure", {}, html("figcaption", {}, this.title, this.range), this.chart.element));
  }

  draw(variable, field, std) {
    const points = Array.from(this.pixels, (point, at) => [this.picture.line[at][0], field[point], std[point]]);
    this.chart.draw(points, { span: this.picture.limits[0] });
    const [least, most] = extremes(field);
    this.title.textContent = withUnits(variable);
    this.range.textContent = `from ${number(least, most - least)} to ${number(most, most - least)}, with its 95% band`;
  }
}
