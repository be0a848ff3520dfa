// Streamlit calls this on every run of the page. The player is made once, and then only updated.
export default function ({ parentElement: parent, data, setStateValue }) {
  const load = (name) => import(new URL(`/player/${name}.js`, location.href));
  parent.ready = Promise.all([load("player"), load("editor"), parent.ready]).then(([{ Player }, { Editor }]) => {
    if (parent.player?.data.url !== data.url || parent.player.alive.signal.aborted) {
      parent.player?.destroy();
      parent.player = new Player(parent, data);
      if (data.mode !== "view") new Editor(parent.player);
    }
    parent.player.onPause = (frame) => data.report && setStateValue("frame", frame);
    parent.player.onOutdated = (version) => data.follow && setStateValue("version", version);
    parent.player.update(data);
  });
  return () => parent.ready.then(() => parent.player.destroy());
}
