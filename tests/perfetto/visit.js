// Usage: node visit.js FOLDER UI_URL PAGE_URL SQL
// Opens the page of `xputrace open` in Chromium, with the Perfetto UI of FOLDER at UI_URL. Prints the
// first cell of the UI's answer to SQL.
const fs = require('fs');
const path = require('path');

const [folder, ui, url, sql] = process.argv.slice(2);
const {chromium} = require(path.join(folder, 'package'));

// The browser itself connects to nothing. Left alone, the UI would probe a fixed local port.
async function answer(route) {
  const request = route.request();
  const {origin, pathname} = new URL(request.url());
  if (origin === new URL(url).origin) return route.fulfill({response: await route.fetch()});
  if (origin !== new URL(ui).origin) return route.abort();
  const secret = new URL(url).pathname;
  if (JSON.stringify([request.url(), await request.allHeaders()]).includes(secret)) {
    throw new Error(`the UI's server learns the secret from ${request.url()}`);
  }
  const file = path.join(folder, 'ui', pathname === '/' ? 'index.html' : pathname);
  return route.fulfill(fs.existsSync(file) ? {path: file} : {status: 404});
}

async function ask(viewer) {
  await viewer.waitForFunction(() => window.app?.trace && !window.app.isLoadingTrace);
  console.log(await viewer.evaluate(async sql => {
    const rows = await window.app.trace.engine.query(sql);
    return String(rows.iter({}).get(rows.columns()[0]));
  }, sql));
}

async function main() {
  const programs = process.env.PATH.split(':').map(folder => path.join(folder, 'chromium'));
  const executablePath = programs.find(fs.existsSync);
  if (!executablePath) throw new Error('there is no chromium; tests/run installs it');
  const args = ['--no-proxy-server', '--disable-quic', '--host-resolver-rules=MAP * ^NOTFOUND'];
  const ignoreDefaultArgs = ['--disable-popup-blocking'];
  const browser = await chromium.launch({executablePath, args, ignoreDefaultArgs});
  try {
    const context = await browser.newContext({serviceWorkers: 'block'});
    context.setDefaultTimeout(0);
    await context.route(() => true, answer);
    await context.routeWebSocket(() => true, socket => socket.close());
    const page = await context.newPage();
    await page.goto(url);
    await page.getByText('needs a click').waitFor();
    const [tab] = await Promise.all([context.waitForEvent('page'), page.click('button')]);
    await ask(tab);
  } finally {
    await browser.close();
  }
}

main();
