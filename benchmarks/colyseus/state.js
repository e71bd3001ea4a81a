// What is replicated. Colyseus has no rounding to a precision, so positions are 32-bit floats.

import { schema, t } from "@colyseus/schema";

export const Unit = schema(
  {
    x: t.float32(),
    y: t.float32(),
    z: t.float32(),
    yaw: t.float32(),
    health: t.uint16(),
    ammo: t.uint8(),
    state: t.uint8(),
    name: t.string(),
  },
  "Unit",
);

export const OpenState = schema({ units: t.map(Unit) }, "OpenState");
export const ViewedState = schema({ units: t.map(Unit).view() }, "ViewedState");

/** Every x in a small room, in order, and then every y. */
export function coordinates({ ships, drones, crates }) {
  const bodies = [...ships.values(), ...drones, ...crates];
  return ["x", "y"].flatMap((axis) => bodies.map((body) => body[axis]).sort((a, b) => a - b));
}
