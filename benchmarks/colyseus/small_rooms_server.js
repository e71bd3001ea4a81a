// The game of ../small_rooms.py, in real Colyseus rooms.
//
// The rooms are ticked together when told to, which costs less than a timer for each.

import { setImmediate } from "node:timers/promises";
import { Room, Server } from "@colyseus/core";
import { schema, t } from "@colyseus/schema";
import { WebSocketTransport } from "@colyseus/ws-transport";
import { coordinates } from "./state.js";
import { cpuSeconds, obey } from "./worker.js";

const [PLAYERS, DRONES, CRATES, SPEED, DT] = [4, 8, 8, 5, 1 / 30];
const Body = schema({ x: t.float32(), y: t.float32() }, "Body");
// A client that predicts must be told which of its inputs the position includes.
const Ship = schema({ x: t.float32(), y: t.float32(), applied: t.uint16() }, "Ship");
const State = schema({ ships: t.map(Ship), drones: t.array(Body), crates: t.array(Body) }, "State");

const rooms = [];
let missed = 0;

class SmallRoom extends Room {
  maxClients = PLAYERS;
  patchRate = null;
  state = new State();
  pilots = [];

  onCreate({ number }) {
    rooms[number] = this;
    for (let n = 0; n < CRATES; n++) this.state.crates.push(new Body({ x: 10 * n, y: 50 }));
    for (let n = 0; n < DRONES; n++) this.state.drones.push(new Body({ x: 10 * n, y: 20 }));
    this.drones = [...this.state.drones];
    this.onMessage(0, (client, input) => client.userData.inputs.push(input));
  }

  onJoin(client) {
    client.userData = { ship: new Ship({ x: 0, y: 0, applied: 0 }), inputs: [], stream: client.ref._socket };
    this.state.ships.set(client.sessionId, client.userData.ship);
    this.pilots.push(client.userData);
  }

  step(tick, moving) {
    for (const { ship, inputs } of this.pilots) {
      if (!inputs.length) missed++;
      for (const [number, dx, dy] of inputs) {
        ship.x += (dx / 100) * SPEED * DT;
        ship.y += (dy / 100) * SPEED * DT;
        ship.applied = number;
      }
      inputs.length = 0;
    }
    const [dx, dy] = [Math.cos(tick / 20) * SPEED * DT, Math.sin(tick / 20) * SPEED * DT];
    for (const drone of moving ? this.drones : []) {
      drone.x += dx;
      drone.y += dy;
    }
    this.broadcastPatch();
  }
}

class ServerWorker {
  ticks = 0;
  moving = true;

  async listen() {
    const transport = new WebSocketTransport({ pingInterval: 0 });
    const server = new Server({ transport, greet: false, gracefullyShutdown: false });
    server.define("small", SmallRoom);
    await server.listen(0, "127.0.0.1");
    return `127.0.0.1:${transport.server.address().port}`;
  }

  /** The event loop does the receiving. Two turns of it include one whole poll of the sockets. */
  async play() {
    await setImmediate();
    await setImmediate();
    this.ticks++;
    for (const room of rooms) room?.step(this.ticks, this.moving);
  }

  stop() {
    this.moving = false;
  }

  /** Receiving cannot be fenced off from the rest, so this is the time of the whole process. */
  totals() {
    const cpu = cpuSeconds();
    const pilots = rooms.flatMap((room) => room.pilots);
    return { cpu, bytes: pilots.reduce((sum, { stream }) => sum + stream.bytesWritten, 0), missed };
  }

  dump() {
    return rooms.map((room) => coordinates(room.state));
  }
}

await obey(new ServerWorker());
