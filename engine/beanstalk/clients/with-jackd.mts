// A producer and three workers on jackd, while the server is killed and started again.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

import type { JackdClient } from "jackd";

// The package exports the class itself, which its typings do not say.
const Jackd: typeof JackdClient = createRequire(import.meta.url)("jackd");
const JOBS = 3000;

const confirmed = new Map<string, string>();
const worked = new Map<string, string>();
const deleted = new Set<string>();

async function serve(port: number): Promise<[ChildProcess, number]> {
  const server = spawn(process.argv[2], ["serve", process.argv[3], "-p", String(port)]);
  const [line] = await once(server.stderr, "data");
  return [server, Number(String(line).split(":").pop())];
}

async function reconnecting(port: number, work: (client: JackdClient) => Promise<void>): Promise<void> {
  for (let tries = 0; tries < 500; tries++) {
    const client = new Jackd();
    const broken = new Promise<boolean>((resolve) => client.socket.on("error", () => {}).on("close", () => resolve(true)));
    const worked = client.connect({ host: "127.0.0.1", port }).then(() => work(client));
    const hasBroken = (error: NodeJS.ErrnoException): Promise<boolean> => (error.syscall ? broken : Promise.reject(error));
    if (!(await Promise.race([broken, worked.then(() => false, hasBroken)]))) {
      client.socket.destroy();
      return;
    }
    await sleep(20);
  }
  throw new Error("the server has not come back");
}

async function produce(client: JackdClient): Promise<void> {
  await client.use("mail");
  while (confirmed.size < JOBS) {
    const body = `job ${confirmed.size}`;
    confirmed.set(String(await client.put(body, { priority: confirmed.size % 5 })), body);
  }
}

async function consume(client: JackdClient): Promise<void> {
  await client.watch("mail");
  for (;;) {
    const wasAllPut = confirmed.size === JOBS;
    const job = await client.reserveWithTimeout(1).catch((error: Error) => {
      if (!error.message.includes("TIMED_OUT")) throw error;
    });
    if (!job && wasAllPut) return;
    if (!job) continue;
    assert(!deleted.has(String(job.id)), `job ${job.id} is back`);
    worked.set(String(job.id), String(job.payload));
    await client.delete(job.id);
    deleted.add(String(job.id));
  }
}

let [server, port] = await serve(0);
process.on("exit", () => server.kill());
const clients = Promise.all([produce, consume, consume, consume].map((work) => reconnecting(port, work)));
while (deleted.size < JOBS / 3) await sleep(1);
server.kill("SIGKILL");
await once(server, "exit");
const atTheKill = deleted.size;
[server] = await serve(port);
await clients;
server.kill();
assert.deepEqual(await once(server, "exit"), [0, null]);
assert(atTheKill < JOBS);
confirmed.forEach((body, id) => assert.equal(worked.get(id), body, `job ${id} was lost`));
console.log(`jackd: all ${confirmed.size} confirmed jobs were worked; killed after ${atTheKill}`);
