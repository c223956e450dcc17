// Hands the timeline to the Perfetto UI. The UI's own policy lets it fetch from one fixed local
// port only, which users of one machine would have to share, but it takes a trace as a message.

// @ts-check
/// <reference lib="dom" />

const PATIENCE_MS = 15_000;
const {ui, title} = await (await fetch('settings.json')).json();
const {origin} = new URL(ui);
/** @param {string} selector */
const element = selector => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @param {string} text */
const tell = text => { element('[role=status]').textContent = text; };

/**
 * The UI drops messages until it has loaded.
 * @param {Window} viewer
 * @returns {Promise<void>}
 */
function whenListening(viewer) {
  const pings = setInterval(() => viewer.postMessage('PING', origin), 100);
  const doubt = setTimeout(
      () => tell(`${ui} does not answer. Give xputrace open another with --ui, or save the timeline.`),
      PATIENCE_MS);
  return new Promise(resolve => addEventListener('message', event => {
    if (event.source !== viewer || event.data !== 'PONG') return;
    clearInterval(pings);
    clearTimeout(doubt);
    resolve();
  }));
}

/** @param {Window} viewer */
async function show(viewer) {
  tell('Loading…');
  try {
    const download = fetch('timeline.pftrace').then(response => response.arrayBuffer());
    const [buffer] = await Promise.all([download, whenListening(viewer)]);
    viewer.postMessage({perfetto: {buffer, title, localOnly: true}}, origin, [buffer]);
    tell('Perfetto has the timeline, in another tab.');
  } catch (error) {
    tell(`Cannot load the timeline: ${error}. Is xputrace open still running?`);
  }
}

// In a frame the UI would need no click, but it stops at once where a browser denies frames their
// storage, as private windows do.
function openViewer() {
  const viewer = open(ui);
  if (viewer) show(viewer);
  else tell('Your browser needs a click before it opens a tab.');
}

document.title = `${title} - xputrace`;
element('h1').textContent = title;
element('button').onclick = openViewer;
openViewer();
