// Shows on the front page how many of each lesson's exercises have passed.
import { follow, hasPassed } from "./storage.js";

follow(() => {
  for (const element of document.querySelectorAll("[data-exercises]")) {
    const keys = element.dataset.exercises.split(" ");
    const passed = keys.filter(hasPassed).length;
    element.textContent = `${passed === keys.length ? "✓ " : ""}${passed} of ${keys.length}`;
  }
});
