// Builds elements. Strings only ever become text nodes, so a post cannot become markup.

export const $ = (selector) => document.querySelector(selector);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `tag` may carry classes, as in "p.quiet". A property named on... is a listener. Children that are false are left out. */
export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties ?? {})) {
    if (key === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (key.startsWith("on")) element.addEventListener(key.slice(2), reporting(value));
    else if (value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

export const fill = (element, ...children) => element.replaceChildren(...present(children));

export function showProblem(message) {
  $("#problem").textContent = message;
  if (message) $("#problem").scrollIntoView({ block: "nearest" });
}

/** Wraps an action so that its failure is shown. */
export function reporting(action) {
  return async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      if (error.name !== "AbortError") showProblem(error.message);
    }
  };
}

export const on = (element, event, action) => element.addEventListener(event, reporting(action));

/** Adds to a log of bounded length, which follows its end unless the reader has scrolled back. */
export function addLine(feed, line) {
  const following = feed.scrollHeight - feed.scrollTop - feed.clientHeight < 40;
  feed.append(line);
  if (feed.children.length > 500) feed.firstChild.remove();
  if (following) feed.scrollTop = feed.scrollHeight;
}

export const percent = (share) => `${Math.round(100 * share)}%`;

function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export const stretch = (time_s) => [...new Set(time_s.map(clock))].join(" to ");
