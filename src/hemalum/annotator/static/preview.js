// Keeps a mode's `preview` in step with its colors and the visible field.

import { latest, request } from "./api.js";
import { redraw } from "./canvas.js";
import { Overlay } from "./overlay.js";
import { on, state } from "./state.js";
import { field, inView } from "./viewer.js";

/** `colors` gives the mode's examples or clusters, and `done` hears those shown. Returns a refresh. */
export function followView(mode, { colors, colorOf, done }) {
  let asked = null;
  const refresh = latest(async () => {
    const { image } = state;
    if (state.mode !== mode || !state.labels || !inView()) return;
    const given = colors();
    const path = `images/${image.id}/preview/${mode.part}`;
    const body = { field: field(), [mode.part]: given };
    const question = JSON.stringify([path, body]);
    if (question !== asked || !mode.preview) {
      const overlay = given.length > 1 && (await Overlay.from(await request(path, body), colorOf));
      if (state.image === image) [mode.preview, asked] = [overlay || null, question];
    }
    done(given);
    redraw();
  });
  on("labels mode settled", refresh);
  return refresh;
}
