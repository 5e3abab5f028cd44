/** Recolours and hides Gaussians on the GPU, so that the splat itself is sent only once. */
import { dyno } from "@sparkjsdev/spark";
import * as THREE from "three";
import type { Painting } from "./painting";

const WIDTH = 4096;

function texture(data: Uint8Array, width: number, format: THREE.PixelFormat) {
  const height = data.length / width / (format === THREE.RedFormat ? 1 : 4);
  const made = new THREE.DataTexture(data, width, height, format);
  made.needsUpdate = true;
  return made;
}

export class Painter {
  private codes = dyno.dynoSampler2D<THREE.Texture>(new THREE.Texture());
  private palette = dyno.dynoSampler2D<THREE.Texture>(new THREE.Texture());
  private painted = dyno.dynoBool(false);
  /** Only every nth Gaussian is drawn. */
  readonly stride = dyno.dynoInt(1);
  /** To a space in which the crop box spans -1 to 1. What lies outside is dimmed. */
  readonly boxFromScene = dyno.dynoMat4(new THREE.Matrix4().makeScale(0, 0, 0));

  readonly modifier = dyno.dynoBlock({ gsplat: dyno.Gsplat }, { gsplat: dyno.Gsplat }, ({ gsplat }) =>
    new dyno.Dyno({
      inTypes: {
        gsplat: dyno.Gsplat,
        codes: "sampler2D",
        palette: "sampler2D",
        painted: "bool",
        stride: "int",
        box: "mat4",
      },
      outTypes: { gsplat: dyno.Gsplat },
      statements: ({ inputs, outputs: { gsplat } }) =>
        dyno.unindentLines(`
          ${gsplat} = ${inputs.gsplat};
          int row = ${gsplat}.index;
          if (${inputs.painted}) {
            int code = int(255.0 * texelFetch(${inputs.codes}, ivec2(row % ${WIDTH}, row / ${WIDTH}), 0).r + 0.5);
            vec4 tint = texelFetch(${inputs.palette}, ivec2(code, 0), 0);
            float light = dot(${gsplat}.rgba.rgb, vec3(0.3, 0.6, 0.1));
            ${gsplat}.rgba.rgb = mix(${gsplat}.rgba.rgb, tint.rgb * (0.7 + 0.6 * light), tint.a);
            if (texelFetch(${inputs.palette}, ivec2(code, 1), 0).r > 0.5) ${gsplat}.flags = 0u;
          }
          vec3 inBox = abs((${inputs.box} * vec4(${gsplat}.center, 1.0)).xyz);
          if (max(inBox.x, max(inBox.y, inBox.z)) > 1.0) ${gsplat}.rgba.rgb *= 0.35;
          if (row % ${inputs.stride} != 0) ${gsplat}.flags = 0u;
        `),
    }).apply({
      gsplat,
      codes: this.codes,
      palette: this.palette,
      painted: this.painted,
      stride: this.stride,
      box: this.boxFromScene,
    }),
  );

  paint({ codes, brushes }: Painting) {
    this.dispose();
    const padded = new Uint8Array(Math.ceil(codes.length / WIDTH) * WIDTH);
    padded.set(codes);
    const palette = new Uint8Array(2 * 256 * 4);
    brushes.forEach(({ color, strength, hidden }, code) => {
      palette.set([...color, 255 * strength], 4 * code);
      palette[4 * (256 + code)] = hidden ? 255 : 0;
    });
    this.codes.value = texture(padded, WIDTH, THREE.RedFormat);
    this.palette.value = texture(palette, 256, THREE.RGBAFormat);
    this.painted.value = true;
  }

  dispose() {
    this.codes.value.dispose();
    this.palette.value.dispose();
  }
}
