/** The 3D view. It draws only when something has changed. All that goes in or out is in the scene's coordinates. */
import { signal } from "@preact/signals";
import { SparkRenderer, SplatFileType, SplatMesh } from "@sparkjsdev/spark";
import * as THREE from "three";
import { OrbitControls } from "three/addons/controls/OrbitControls.js";
import type { Api, Point } from "../api";
import { Painter } from "./painter";
import type { Painting } from "./painting";
import type { Box, Vector } from "./space";

const GAUSSIANS_IN_MOTION = 1_000_000;
const UP = new THREE.Vector3(0, 1, 0);
const vector = (values: Vector) => new THREE.Vector3(...values);

export class Viewer {
  /** True while what is on the screen lags behind a change. */
  readonly stale = signal(true);

  private renderer = new THREE.WebGLRenderer({ alpha: true });
  private scene = new THREE.Scene();
  /** Puts a scene of any scale and orientation upright at the origin, about 1 away from the camera. */
  private world = new THREE.Group();
  private camera = new THREE.PerspectiveCamera(50, 1, 0.01, 1000);
  private spark = new SparkRenderer({
    renderer: this.renderer,
    autoUpdate: false,
    enableLod: false,
    sortRadial: false, // by depth, as the Gaussians were fitted
  });
  private painter = new Painter();
  private controls: OrbitControls;
  private resizes = new ResizeObserver(() => this.resize());
  private mesh?: SplatMesh;
  private wanted?: string;
  private pose = signal(0); // counts the camera's moves
  private dragging = false;
  private changed = false;
  private drawing = false;
  private disposed = false;
  private sorting: Promise<unknown> = Promise.resolve();

  constructor(private host: HTMLElement) {
    host.prepend(this.renderer.domElement);
    this.scene.add(this.spark, this.world);
    this.controls = new OrbitControls(this.camera, host);
    Object.assign(this.controls, { zoomToCursor: true, minDistance: 0.03, maxDistance: 50 });
    this.controls.addEventListener("change", () => {
      if (this.dragging) this.thin(Math.ceil((this.mesh?.numSplats || 1) / GAUSSIANS_IN_MOTION));
      this.moved();
    });
    this.controls.addEventListener("start", () => (this.dragging = true));
    this.controls.addEventListener("end", () => {
      this.dragging = false;
      this.thin(1);
    });
    this.renderer.domElement.addEventListener("webglcontextrestored", () => this.repaint());
    this.resizes.observe(host);
  }

  /** Loads a splat in place of the last. Only the first one's `stage` counts, so that the view stays put. */
  async show(url: string, stage: Api["Framing"], onProgress?: (share: number) => void) {
    if (!this.wanted) this.setStage(stage);
    this.wanted = url;
    const mesh = new SplatMesh({
      url,
      fileType: SplatFileType.PLY,
      extSplats: true, // full-precision centres
      objectModifier: this.painter.modifier,
      onProgress: (event) => onProgress?.(event.loaded / (event.total || Infinity)),
    });
    await mesh.initialized;
    if (this.disposed || this.wanted !== url) return mesh.dispose();
    this.mesh?.removeFromParent().dispose();
    this.world.add((this.mesh = mesh));
    await this.draw();
  }

  paint(painting: Painting) {
    this.painter.paint(painting);
    this.repaint();
  }

  dimOutside(box: Box | null) {
    const matrix = this.painter.boxFromScene.value.makeScale(0, 0, 0);
    if (box) {
      const [x, y, z] = box.axes.map((axis, at) => vector(axis).multiplyScalar(box.size[at] / 2));
      matrix.makeBasis(x, y, z).setPosition(vector(box.center)).invert();
    }
    this.repaint();
  }

  /** Whether a plain drag orbits. If not, it is free to draw, and the middle button orbits. */
  set orbitsOnDrag(orbits: boolean) {
    this.controls.mouseButtons.LEFT = orbits ? THREE.MOUSE.ROTATE : null;
    this.controls.mouseButtons.MIDDLE = THREE.MOUSE.ROTATE;
    this.controls.touches.ONE = orbits ? THREE.TOUCH.ROTATE : null;
  }

  /** A component that asks follows the camera. */
  get view(): Api["Viewpoint"] {
    void this.pose.value;
    const turn = this.world.quaternion.clone().invert().multiply(this.camera.quaternion);
    return {
      eye: this.world.worldToLocal(this.camera.position.clone()).toArray(),
      forward: vector([0, 0, -1]).applyQuaternion(turn).toArray(),
      up: UP.clone().applyQuaternion(turn).toArray(),
      fov: this.camera.fov,
      aspect: this.camera.aspect,
    };
  }

  /** Stands where `view` does, and orbits what is as far off as the subject. */
  lookFrom(view: Api["Viewpoint"]) {
    const eye = this.camera.position.copy(this.world.localToWorld(vector(view.eye)));
    const forward = vector(view.forward).normalize().applyQuaternion(this.world.quaternion);
    this.controls.target.copy(eye).addScaledVector(forward, Math.max(0.3, -eye.dot(forward)));
    this.controls.update();
    this.moved();
  }

  /** Fills the view with a ball, and orbits it from now on. */
  focus({ center, radius }: Api["Sphere"]) {
    const target = this.controls.target.copy(this.world.localToWorld(vector(center)));
    const slope = Math.tan(THREE.MathUtils.degToRad(this.camera.fov / 2)) * Math.min(1, this.camera.aspect);
    const distance = (1.4 * radius * this.world.scale.x) / slope;
    this.camera.position.sub(target).setLength(distance).add(target);
    this.controls.update();
    this.moved();
  }

  /** Where a point shows, as shares of the view. Null if it is behind the camera. A component that asks follows the camera. */
  project(point: Vector): Point | null {
    void this.pose.value;
    const local = this.world.localToWorld(vector(point)).applyMatrix4(this.camera.matrixWorldInverse);
    if (local.z > -5 * this.camera.near) return null;
    const { x, y } = local.applyMatrix4(this.camera.projectionMatrix);
    return [(1 + x) / 2, (1 - y) / 2];
  }

  dispose() {
    this.disposed = true;
    this.resizes.disconnect();
    const release = () => {
      for (const part of [this.controls, this.mesh, this.painter, this.spark, this.renderer]) part?.dispose();
      this.renderer.forceContextLoss();
    };
    // A sort reads back from the context, and fails if that is lost first.
    void this.sorting.then(release, release);
  }

  private setStage({ subject, up, view, antialiased }: Api["Framing"]) {
    const { world } = this;
    world.quaternion.setFromUnitVectors(vector(up).normalize(), UP);
    world.scale.setScalar(1 / subject.radius);
    world.position.copy(vector(subject.center)).applyQuaternion(world.quaternion).divideScalar(-subject.radius);
    world.updateMatrixWorld();
    // Only Spark's `blurAmount` lowers the opacity to match.
    [this.spark.blurAmount, this.spark.preBlurAmount] = antialiased ? [0.3, 0] : [0, 0.3];
    this.lookFrom(view);
  }

  private resize() {
    const { clientWidth: width, clientHeight: height } = this.host;
    if (!width || !height) return;
    this.renderer.setDrawingBufferSize(width, height, Math.min(devicePixelRatio, 1.5));
    this.camera.aspect = width / height;
    const slope = Math.tan(THREE.MathUtils.degToRad(26)) / Math.min(1, this.camera.aspect);
    this.camera.fov = 2 * THREE.MathUtils.radToDeg(Math.atan(slope));
    this.camera.updateProjectionMatrix();
    this.moved();
  }

  private thin(stride: number) {
    if (this.painter.stride.value === stride) return;
    this.painter.stride.value = stride;
    this.repaint();
  }

  private moved() {
    this.camera.updateMatrixWorld();
    this.pose.value = this.pose.peek() + 1;
    this.draw();
  }

  private repaint() {
    this.mesh?.updateVersion();
    this.draw();
  }

  /** Sorts, then draws. While a sort is under way, a camera that is dragged is drawn with the old order. */
  private async draw() {
    this.changed = true;
    if (this.drawing || !this.mesh) return;
    this.drawing = this.stale.value = true;
    try {
      while (this.changed && !this.disposed) {
        this.changed = false;
        let sorted = false;
        this.sorting = this.spark.update({ scene: this.scene, camera: this.camera }).finally(() => (sorted = true));
        for (let shown = this.pose.peek(), last = false; !last;) {
          await new Promise(requestAnimationFrame);
          if (this.disposed) return;
          last = sorted;
          if (last || shown !== this.pose.peek()) this.renderer.render(this.scene, this.camera);
          shown = this.pose.peek();
        }
        await this.sorting;
        if (!this.changed) await new Promise(requestAnimationFrame); // until it is on the screen
      }
    } finally {
      this.drawing = this.stale.value = false;
    }
  }
}
