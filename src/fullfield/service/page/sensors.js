// Each sensor's state: in its place on the field, and in a list that starts with those in trouble.

import { byId, html, number } from "./elements.js";

const STATES = ["set aside", "no reading", "in use"]; // the gravest first
const MOST_LABELS = 16; // with more sensors, only those in trouble are named on the field
const MOST_LISTED = 48;

export class Sensors {
  constructor(sensors, limits, layers) {
    this.sensors = sensors.map((sensor) => ({
      ...sensor,
      markers: sensor.place ? layers.map((layer) => layer.appendChild(marker(sensor, limits))) : [],
    }));
    for (const layer of layers) layer.classList.toggle("crowded", sensors.length > MOST_LABELS);
    byId("sensors").hidden = !sensors.length;
  }

  draw(readings, setAside) {
    const aside = new Set(setAside);
    const stateOf = (channel) => STATES[aside.has(channel) ? 0 : Number.isFinite(readings[channel]) ? 2 : 1];
    for (const sensor of this.sensors) {
      const states = sensor.channels.map(stateOf);
      sensor.state = STATES.find((state) => states.includes(state));
      for (const marker of sensor.markers) {
        marker.dataset.state = sensor.state;
        marker.title = `${sensor.name}: ${sensor.state}`;
      }
    }
    const groups = STATES.map((state) => this.sensors.filter((sensor) => sensor.state === state));
    const counts = groups.map((group, index) => (group.length ? `${STATES[index]}: ${group.length}` : ""));
    if (this.sensors.length > MOST_LISTED) counts.push(`the first ${MOST_LISTED} are listed`);
    byId("tally").textContent = counts.filter(Boolean).join(" · ");
    const cards = groups.flat().slice(0, MOST_LISTED).map((sensor) => card(sensor, readings, aside));
    byId("sensor-list").replaceChildren(...cards);
  }
}

function marker({ name, place }, limits) {
  const [across, up = 0] = place.map((value, axis) => (value - limits[axis][0]) / (limits[axis][1] - limits[axis][0]));
  const element = html("div", { class: across > 0.8 ? "marker right" : "marker" }, html("span", {}, name));
  element.style.left = `${100 * across}%`;
  element.style.bottom = `${100 * up}%`;
  return element;
}

function card({ name, state, place, region, channels }, readings, aside) {
  const words = (channel) => `${channel} = ${number(readings[channel])}${aside.has(channel) ? ", set aside" : ""}`;
  const lines = channels.map((channel) => html("div", { class: "aside" }, words(channel)));
  const where = region ? `, mean over ${region}` : place ? "" : ", no position";
  return html("li", { "data-state": state }, html("b", {}, name), ` ${state}${where}`, ...lines);
}
