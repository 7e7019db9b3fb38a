// Asks the service for its state a few times a second, and draws what has changed.

import { byId, html, number, withUnits } from "./elements.js";
import { Line, Maps } from "./field.js";
import { Quantities } from "./quantities.js";
import { Sensors } from "./sensors.js";

const PAUSE = 250; // ms between one answer and the next question
const PATIENCE = 10_000; // ms, after which the service counts as gone
const MOST_NUMBERS = 48;

async function ask(path) {
  // Against the origin, as a browser refuses to fetch from an address that holds a password.
  const response = await fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(PATIENCE) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response;
}

class Page {
  constructor(setup, pixels) {
    const { picture, variables } = setup;
    [this.setup, this.rows, this.drawn] = [setup, 0, ""];
    this.field = new (picture.line ? Line : Maps)(picture, pixels, byId("panels"));
    this.sensors = new Sensors(setup.sensors, picture.limits, this.field.layers);
    this.quantities = new Quantities(setup);
    byId("title").textContent = setup.title;
    byId("variable").append(...variables.map((variable) => html("option", {}, withUnits(variable))));
    byId("numbers").hidden = !setup.numbers.length;
    const extents = picture.axes.map((axis, index) => {
      const [low, high] = picture.limits[index];
      return `${withUnits(axis)} ${["across", "up"][index]}, ${number(low, high - low)} to ${number(high, high - low)}`;
    });
    byId("remarks").textContent = [...extents, picture.remarks].filter(Boolean).join(" · ");
  }

  async refresh() {
    const state = await (await ask(`state?after=${this.rows}`)).json();
    if (state.run !== this.setup.run) return location.reload(); // it may have another model now
    this.rows = state.rows;
    this.quantities.add(state.history);
    const variable = byId("variable").selectedIndex;
    const wanted = [state.rows, variable, document.body.clientWidth].join();
    if (wanted !== this.drawn) await this.draw(state, variable);
    this.drawn = wanted;
    if (!state.latest) say("waiting", "Waiting for the first readings");
    else if (state.age === null) say("stopped", "Readings have stopped: none since the restart");
    else if (state.stopped) say("stopped", `Readings have stopped: none for ${duration(state.age)}`);
    else say("live", "Live");
  }

  async draw({ latest, readings }, variable) {
    const values = new Float32Array(latest ? await (await ask(`page/field?variable=${variable}`)).arrayBuffer() : 0);
    const half = values.length / 2;
    this.field.draw(this.setup.variables[variable], values.subarray(0, half), values.subarray(half));
    this.sensors.draw(readings, latest?.set_aside);
    if (!latest) return;
    this.quantities.draw();
    const card = (name) => html("li", {}, `${name} = `, html("b", {}, number(latest[name])));
    byId("number-list").replaceChildren(...this.setup.numbers.slice(-MOST_NUMBERS).map(card));
    byId("unfamiliar").hidden = !latest.unfamiliar;
    byId("time").textContent = `Time ${typeof latest.time === "number" ? Number(latest.time.toPrecision(14)) : latest.time}`;
  }
}

function say(status, words) {
  document.body.dataset.status = status;
  document.title = `${words} · ${byId("title").textContent}`;
  if (byId("status").textContent !== words) byId("status").textContent = words;
}

function duration(seconds) {
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

async function open() {
  const setup = await (await ask("page/setup")).json();
  return new Page(setup, new Int32Array(await (await ask("page/pixels")).arrayBuffer()));
}

let page;
for (;;) {
  try {
    page ??= await open();
    await page.refresh();
  } catch (error) {
    console.warn(error);
    say("stopped", "The service does not answer");
  }
  await new Promise((resume) => setTimeout(resume, PAUSE));
}
