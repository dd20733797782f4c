// The replay's player. Text from the data reaches the page only through textContent.
"use strict";

const replays = JSON.parse(document.getElementById("replays").textContent);
const [player, task, seed, left, right, play, back, forward, speed, time, position, selection] =
  "player task seed left right play back forward speed time position selection"
    .split(" ")
    .map((id) => document.getElementById(id));

// The player stands either at a time, the same on both clocks, or at a step, the same in both trajectories.
let place = { step: 0 };
let sides = [];
let animation = null;

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function definitions(pairs) {
  return pairs.flatMap(([name, text]) => [element("dt", "", name), element("dd", "", text)]);
}

function duration(seconds) {
  return seconds < 1 ? `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms` : `${seconds.toFixed(2)} s`;
}

function offer(select, labels, chosen = 0) {
  select.replaceChildren(...labels.map((label) => new Option(label)));
  select.selectedIndex = Math.min(chosen, labels.length - 1);
}

class Panel {
  constructor(model, playback, longest) {
    this.playback = playback;
    this.root = document.getElementById("side").content.firstElementChild.cloneNode(true);
    this.root.classList.add(`c${model.color}`);
    this.part(".who i").className = `shape s${model.shape}`;
    this.write(".who b", model.name);
    this.part(".who").title = model.origin;
    this.part("img").hidden = !playback?.pictures.length;
    this.part(".seen").hidden = !playback?.steps.length;
    this.part(".seen").open = !playback?.pictures.length;
    this.part(".whole").hidden = !playback?.conversation.length;
    this.part(".conversation").append(...definitions(playback?.conversation ?? []));
    this.marks = (playback?.steps ?? []).map((step, index) => {
      const mark = element("span", "");
      mark.style.width = `${(100 * (step.until - this.startOf(index))) / longest}%`;
      return mark;
    });
    this.part(".steps").append(...this.marks);
    if (!playback) this.write(".status", "This model didn't play this episode.");
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  write(selector, text) {
    Object.assign(this.part(selector), { textContent: text, hidden: !text });
  }

  startOf(index) {
    return this.playback.steps[index - 1]?.until ?? 0;
  }

  /** The step under way at a time. The number of steps stands for the end. */
  stepAt(seconds) {
    const { steps } = this.playback;
    if (seconds >= this.playback.seconds) return steps.length;
    const index = steps.findIndex((step) => step.until > seconds);
    return index < 0 ? Math.max(0, steps.length - 1) : index;
  }

  show() {
    if (!this.playback) return;
    const { steps, seconds } = this.playback;
    const index = "step" in place ? Math.min(place.step, steps.length) : this.stepAt(place.time);
    const clock = "step" in place ? (steps[index]?.until ?? seconds) : Math.min(place.time, seconds);
    this.write(".clock", duration(clock));
    if (index !== this.shown) this.showStep((this.shown = index));
  }

  showStep(index) {
    const { steps, pictures, step_count, score, ending } = this.playback;
    const over = index === steps.length;
    const step = steps[over ? index - 1 : index];
    const count = `${step_count} step${step_count === 1 ? "" : "s"}`;
    this.root.classList.toggle("over", over);
    const progress = `Step ${index + 1} of ${step_count}${step?.user_turn ? ` · user turn ${step.user_turn}` : ""}`;
    this.write(".status", over ? `Score ${score} after ${count} · ${ending}` : progress);
    this.marks.forEach((mark, at) => (mark.className = at < index ? "past" : at === index ? "now" : ""));
    if (pictures.length) this.part("img").src = pictures[Math.min(index, pictures.length - 1)];
    if (!step) return;
    this.part(".options").replaceChildren(...step.options.map(optionLine));
    this.part(".state").replaceChildren(...definitions(step.state));
    const notes = [
      over && step_count === index && "The last step",
      step_count > steps.length && `This page holds the first ${steps.length} steps`,
      step.note,
      step.more && `${step.more} more options not shown`,
      this.playback.pictures_left_out && "the pictures are too large for this page",
    ];
    this.write(".note", notes.filter(Boolean).join(" · "));
  }
}

function optionLine({ key, probability, chosen, expected }) {
  const line = element("li", chosen ? "chosen" : "");
  line.style.setProperty("--share", `${100 * (probability ?? 0)}%`);
  line.append(element("span", "key", key));
  if (chosen) line.append(element("span", "tag", "chosen"));
  if (expected) line.append(element("span", "tag better", "✓ expected"));
  line.append(element("span", "share", probability === null ? "" : `${(100 * probability).toFixed(1)}%`));
  return line;
}

const played = () => sides.filter((side) => side.playback);
const lastStep = () => Math.max(0, ...played().map((side) => side.playback.steps.length));

function go(to) {
  place = to;
  sides.forEach((side) => side.show());
  const stepwise = "step" in place;
  const ended = stepwise && place.step === lastStep();
  time.value = place.time ?? (ended ? time.max : Math.max(0, ...played().map((side) => side.startOf(side.shown))));
  position.value = !stepwise ? duration(place.time) : ended ? "end" : `step ${place.step + 1}`;
}

function pause() {
  cancelAnimationFrame(animation);
  animation = null;
  play.textContent = "Play";
}

function start() {
  const end = Number(time.max);
  let before;
  go({ time: place.time < end ? place.time : 0 });
  play.textContent = "Pause";
  animation = requestAnimationFrame(function tick(now) {
    go({ time: Math.min(end, place.time + ((now - (before ?? now)) / 1000) * speed.value) });
    before = now;
    if (place.time < end) animation = requestAnimationFrame(tick);
    else pause();
  });
}

function stepBy(change) {
  pause();
  const playing = played().filter((side) => side.shown < side.playback.steps.length);
  const from = place.step ?? Math.min(lastStep(), ...playing.map((side) => side.shown));
  go({ step: Math.max(0, Math.min(lastStep(), from + change)) });
}

function choosePair() {
  pause();
  const { models, seeds } = replays[task.selectedIndex];
  const { playbacks } = seeds[seed.selectedIndex];
  const chosen = (models.length > 1 ? [left, right] : [left]).map((select) => select.selectedIndex);
  const longest = Math.max(...chosen.map((index) => playbacks[index]?.seconds ?? 0)) || 1;
  sides = chosen.map((index) => new Panel(models[index], playbacks[index], longest));
  player.querySelector(".sides").replaceChildren(...sides.map((side) => side.root));
  time.max = longest;
  go({ step: 0 });
}

function chooseTask() {
  const { models, seeds, played } = replays[task.selectedIndex];
  const names = models.map((model) => model.name);
  const differs = (playbacks) => new Set(playbacks.filter(Boolean).map((playback) => playback.score)).size > 1;
  offer(seed, seeds.map((entry) => entry.seed + (differs(entry.playbacks) ? " (scores differ)" : "")));
  offer(left, names);
  offer(right, names, 1);
  right.parentElement.hidden = models.length < 2;
  selection.textContent =
    seeds.length < played ? `This page holds ${seeds.length} of ${played} episodes. “s1a show” prints any other.` : "";
  choosePair();
}

task.addEventListener("change", chooseTask);
for (const select of [seed, left, right]) select.addEventListener("change", choosePair);
play.addEventListener("click", () => (animation === null ? start() : pause()));
back.addEventListener("click", () => stepBy(-1));
forward.addEventListener("click", () => stepBy(1));
time.addEventListener("input", () => {
  pause();
  // The slider rounds its value, and its end must be the episode's.
  go({ time: time.value / time.max > 0.9999 ? Number(time.max) : Number(time.value) });
});

offer(task, replays.map((replay) => replay.name));
chooseTask();
player.hidden = false;
