// Usage: node query.js UI_FOLDER TRACE SQL...
// Loads TRACE in the trace processor of the Perfetto UI, and prints each query's rows as JSON.
// A row is an array of strings.
const fs = require('fs');
const path = require('path');

const [ui, trace, ...queries] = process.argv.slice(2);
const build = path.join(ui, fs.readdirSync(ui).find(name => /^v\d/.test(name)));

// The numbers of trace_processor.proto: method, its argument's field, its result's, and the error's.
const APPEND = [1, 101, 201, 2];
const FINALIZE = [2, null, 212, 1];
const QUERY = [3, 103, 203, 2];

const varint = number => number < 128 ? [number] : [number & 127 | 128, ...varint(number >>> 7)];
const field = (id, bytes) =>
    Buffer.concat([Buffer.from([...varint(id << 3 | 2), ...varint(bytes.length)]), bytes]);

// The length-delimited fields with that number. These messages have only varints besides.
function fields(message, wanted) {
  const found = [];
  let at = 0;
  const next = () => {
    let number = 0;
    for (let scale = 1; ; scale *= 128) {
      number += (message[at] & 127) * scale;
      if (message[at++] < 128) return number;
    }
  };
  while (at < message.length) {
    const [key, value] = [next(), next()];
    if (key % 8 === 0) continue;
    if (key >> 3 === wanted) found.push(message.subarray(at, at + value));
    at += value;
  }
  return found;
}

// The engine is written for a web worker, and gets the few globals of one that it uses.
async function startEngine() {
  const replies = [];
  const port = {postMessage: reply => replies.push(reply)};
  const worker = {location: {href: 'file:///'}};
  class Request {
    open(_, name) { this.response = fs.readFileSync(path.join(build, path.basename(name))); }
    send() {}
  }
  const source = fs.readFileSync(path.join(build, 'engine_bundle.js'), 'utf8');
  const log = {log() {}, warn: console.error, error: console.error};
  new Function('self', 'WorkerGlobalScope', 'XMLHttpRequest', 'console', 'process', source)(
      worker, class {}, Request, log);
  await new Promise(setImmediate);
  worker.onmessage({data: port});
  return ([method, argumentId, resultId, errorId], argument) => {
    const parts = [Buffer.from([2 << 3, method]), ...argumentId ? [field(argumentId, argument)] : []];
    port.onmessage({data: field(1, Buffer.concat(parts))});
    return fields(Buffer.concat(replies.splice(0)), 1).flatMap(reply => {
      const results = fields(reply, resultId);
      const errors = [...fields(reply, 5), ...results.flatMap(result => fields(result, errorId))];
      if (errors.join('')) throw new Error(errors.join('\n'));
      return results;
    });
  };
}

startEngine().then(call => {
  call(APPEND, fs.readFileSync(trace));
  call(FINALIZE);
  const run = sql => call(QUERY, field(1, Buffer.from(sql)));
  const answers = queries.map((sql, index) => {
    run(`create view answer${index} as ${sql}`);
    const columns = fields(run(`select * from answer${index} limit 0`)[0], 1);
    // As text, every cell is in one list of strings, and numbers keep all their digits.
    const cells = columns.map(name => `ifnull(cast("${name}" as text), 'NULL')`);
    const batches = run(`select json_array(${cells}) from answer${index}`).flatMap(it => fields(it, 3));
    const rows = batches.flatMap(batch => fields(batch, 5)).join('').split('\0');
    return rows.filter(row => row).map(row => JSON.parse(row));
  });
  console.log(JSON.stringify(answers));
});
