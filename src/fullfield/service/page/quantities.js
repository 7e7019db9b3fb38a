// The quantities over time, against their limits.

import { BAND, Chart } from "./chart.js";
import { byId, html, number } from "./elements.js";

const LIKELY = 0.5; // the chance from which a quantity is marked as over its limit

export class Quantities {
  constructor({ quantities, charted, time_units }) {
    [this.history, this.charted] = [[], charted];
    const label = `time before the last row${time_units ? ` [${time_units}]` : ""}`;
    this.figures = quantities.map((quantity) => new Figure(quantity, label));
    byId("charts").append(...this.figures.map((figure) => figure.element));
    byId("quantities").hidden = !quantities.length;
  }

  // Each row is a time, and then the quantities' columns.
  add(rows) {
    for (const row of rows) {
      // A row that steps back shows that those after it had wild times.
      while (this.history.length && this.history.at(-1)[0] >= row[0]) this.history.pop();
      this.history.push(row);
    }
    this.history = this.history.slice(-this.charted);
  }

  draw() {
    for (const figure of this.figures) figure.draw(this.history);
  }
}

class Figure {
  constructor(quantity, label) {
    [this.quantity, this.chart] = [quantity, new Chart(label)];
    [this.value, this.chance] = [html("b", {}, quantity.name), html("span", { class: "chance" })];
    const expression = html("span", { class: "aside" }, quantity.expression);
    this.element = html("figure", {}, html("figcaption", {}, this.value, this.chance, expression), this.chart.element);
  }

  draw(history) {
    const { name, units, limit, column } = this.quantity;
    const last = history.at(-1);
    const [value, std, chance] = last.slice(column);
    this.chart.draw(history.map((row) => [row[0] - last[0], row[column], row[column + 1]]), { limit });
    const band = Number((BAND * std).toPrecision(2));
    this.value.textContent = `${name} = ${number(value, 10 * band)} ± ${number(band)} ${units}`;
    if (limit === null) return;
    this.chance.textContent = `${Math.round(100 * chance)}% chance of being over ${limit}`;
    this.element.classList.toggle("over", chance >= LIKELY);
  }
}
