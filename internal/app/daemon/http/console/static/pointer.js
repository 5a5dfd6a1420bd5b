// Puts off redraws that would move or replace what is being clicked.

const longestPress = 10_000; // in case the release is never reported
const clickDelay = 100; // a click comes a moment after the release
const aimTime = 600;

let pressedUntil = 0;
const press = () => (pressedUntil = performance.now() + longestPress);
const release = () => (pressedUntil = Math.min(pressedUntil, performance.now() + clickDelay));

addEventListener("pointerdown", press, true);
addEventListener("keydown", (event) => event.key === " " && event.target.matches("button") && press(), true);
for (const name of ["pointerup", "pointercancel", "keyup", "change", "contextmenu"]) addEventListener(name, release, true);

// betweenClicks returns a function that calls draw with its latest argument once no
// button is down. With a list, it also waits for the pointer to stop moving over that.
export function betweenClicks(draw, list) {
  let aimedUntil = 0;
  let timer;
  list?.addEventListener("pointermove", () => (aimedUntil = performance.now() + aimTime));
  return function attempt(data) {
    clearTimeout(timer);
    if (performance.now() < Math.max(pressedUntil, aimedUntil)) timer = setTimeout(attempt, 50, data);
    else draw(data);
  };
}
