// The camera, the days and times, and the length of the list.
import { $ } from "./dom.js";
import * as store from "./store.js";

// A day with no time is all of that day, and a minute is all of that minute.
function moment(side, name, defaultTime, seconds) {
  const [day, time] = [$(`#${side}-day`), $(`#${side}-time`)];
  if (!day.validity.valid) throw new Error(`The “${name}” day is not complete. Finish it, or press Clear.`);
  if (!time.validity.valid) throw new Error(`The “${name}” time is not complete. Finish it, or press Clear.`);
  if (time.value && !day.value) throw new Error(`The “${name}” time needs a day too. Choose one, or press Clear.`);
  if (day.value && day.value < "1971") throw new Error(`The “${name}” day needs a year of four digits, such as 2027.`);
  return day.value ? new Date(`${day.value}T${time.value || defaultTime}:${seconds}`).toISOString() : null;
}

function read() {
  try {
    const [since, until] = [moment("since", "From", "00:00", "00"), moment("until", "To", "23:59", "59.999")];
    if (since && until && since > until) throw new Error("“From” is later than “To”. Change one of them.");
    return { cameras: $("#camera").value ? [$("#camera").value] : [], since, until, top: Number($("#top").value) };
  } catch (error) {
    return { error: error.message };
  }
}

let applied = JSON.stringify(store.state.filters);

function apply() {
  const filters = read();
  if (applied !== (applied = JSON.stringify(filters))) store.filter(filters);
}

const form = $("#filters");
form.onchange = apply;
form.addEventListener("focusout", apply); // a day that is half typed is no change
form.onsubmit = (event) => event.preventDefault();
form.onreset = () => setTimeout(apply);
$("#filtering").open = matchMedia("(min-width: 40rem)").matches;

store.watch(["gallery"], ({ gallery }) => {
  const chosen = $("#camera").value;
  const names = new Set([...(gallery?.cameras ?? []).map(({ camera }) => camera), chosen].filter(Boolean));
  $("#camera").replaceChildren(new Option("All", ""), ...[...names].map((name) => new Option(name, name, false, name === chosen)));
});
