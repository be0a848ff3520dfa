// Works the toolbar of the canvas beside it, which Python cannot. The toolbar's own Edit button is hidden, because
// the canvas reports no edits while it is set to draw polygons.
export default function ({ data, parentElement }) {
  const block = (parentElement.host ?? parentElement).closest('[data-testid="stVerticalBlock"]');
  let root, pressed;
  const button = (label) => root.querySelector(`button[aria-label="${label}"]`);

  function listen() {
    root.onpointerdown = (event) => (pressed = event);
    root.onclick = (event) => {
      if (event.target.closest('[aria-label="Undo"], [aria-label="Redo"]')) {
        setTimeout(() => button("Update the app with this drawing").click(), 100);
      } else if (data.dragged && event.target.matches("canvas")) {
        const reach = Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY);
        if (reach < data.least) setTimeout(() => button("Undo").click()); // A stray click leaves a speck.
      }
    };
  }

  const timer = setInterval(() => {
    const hosts = root?.isConnected ? [] : [...block.querySelectorAll("div")];
    const found = hosts.map((host) => host.shadowRoot?.querySelector(".dc-root")).find(Boolean);
    if (found) {
      root = found;
      listen();
      button("Edit").style.display = "none";
    }
    if (root?.isConnected && button("Edit").ariaPressed !== String(data.moving)) button("Edit").click();
  }, 50);
  clearInterval(block.drawingTimer);
  block.drawingTimer = timer;
  return () => clearInterval(timer);
}
