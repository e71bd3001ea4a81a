// The players of ../small_rooms.py, with the Colyseus SDK. They neither predict nor interpolate.

import { setImmediate } from "node:timers/promises";
import { Client } from "@colyseus/sdk";
import { coordinates } from "./state.js";
import { cpuSeconds, obey } from "./worker.js";

const PLAYERS = 4;

class ClientWorker {
  players = [];
  ticks = 0;
  moving = true;

  async connect(address, count) {
    const client = new Client(`ws://${address}`);
    for (let n = 0; n < count; n++) {
      const number = this.players.length / PLAYERS;
      const room = Number.isInteger(number)
        ? client.create("small", { number })
        : client.joinById(this.players.at(-1).roomId);
      this.players.push(await room);
    }
  }

  ready() {
    return this.players.filter((room) => room.state?.crates?.length > 0).length;
  }

  async update() {
    await setImmediate();
    await setImmediate();
    this.ticks++;
    this.players.forEach((room, number) => {
      const [turn, reach] = [number + this.ticks / 10, this.moving ? 100 : 0];
      const [dx, dy] = [Math.round(reach * Math.cos(turn)), Math.round(reach * Math.sin(turn))];
      room.send(0, [this.ticks, dx, dy]);
    });
  }

  stop() {
    this.moving = false;
  }

  totals() {
    return { cpu: cpuSeconds() };
  }

  dump() {
    return this.players.map((room) => coordinates(room.state));
  }
}

await obey(new ClientWorker());
