// Runs Perfetto's own trace processor, as its web UI does, on one trace and one query.
// Usage: node trace_processor.mjs ENGINE_FOLDER TRACE SQL   where SQL gives one text
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runInNewContext } from "node:vm";

const [folder, trace, sql] = process.argv.slice(2);
const [APPEND, FINALIZE, QUERY] = [1, 2, 3];

const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const field = (id, bytes) =>
  Buffer.concat([Buffer.from([...varint((id << 3) | 2), ...varint(bytes.length)]), bytes]);
const request = (method, body = Buffer.alloc(0)) =>
  field(1, Buffer.concat([Buffer.from([16, method]), body]));

class XMLHttpRequest {
  open(_, name) {
    this.response = readFileSync(join(folder, name));
  }
  send() {}
}
const quiet = { log() {}, warn() {}, error: console.error, assert() {} };
const worker = { XMLHttpRequest, console: quiet, WebAssembly, TypeError, Uint8Array, TextDecoder, URL, performance };
Object.assign(worker, { setTimeout, crypto, WorkerGlobalScope: {}, location: { href: "worker:/" } });
worker.self = worker;
runInNewContext(readFileSync(join(folder, "engine_bundle.js"), "utf8"), worker);

const replies = [];
const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
worker.onmessage({ data: port });

// Once the module has started, the process has nothing left to wait for.
process.once("beforeExit", () => {
  port.onmessage({ data: request(APPEND, field(101, readFileSync(trace))) });
  port.onmessage({ data: request(FINALIZE) });
  const query = Buffer.from(`SELECT char(2, 2) || (${sql}) || char(3, 3) AS answer`);
  port.onmessage({ data: request(QUERY, field(103, field(1, query))) });
  const text = Buffer.concat(replies).toString();
  console.log(text.match(/\x02\x02(\{.*\})\x03\x03/s)?.[1] ?? text);
});
