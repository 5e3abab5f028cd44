import type { Api } from "../api";
import { percent } from "./numbers";

export function Report({ info: { report, gaussians, notices } }: { info: Api["SceneInfo"] }) {
  const figures = [["Gaussians", gaussians.toLocaleString("en"), "make up the scene"]];
  if (report)
    figures.push(
      ["Frames placed", `${report.frames_posed} of ${report.frames_tried}`, `${report.keyframes} were fitted`],
      ["Fit", `${report.fit_psnr.toFixed(1)} dB`, "under 23 is poor"],
      ["Depth confirmed", percent(report.coverage), "by other views"],
      ["Parallax", `${report.parallax_degrees.toFixed(0)}°`, "under 4° is too little"],
      ["Blur", report.blur.toFixed(2), "0.5 is sharp"],
    );
  return (
    <section class="report" aria-label="Quality report">
      <dl>
        {figures.map(([name, value, meaning]) => (
          <div>
            <dt>{name}</dt>
            <dd>
              <b>{value}</b>
              <small>{meaning}</small>
            </dd>
          </div>
        ))}
      </dl>
      {[...new Set([...notices, ...(report?.warnings ?? [])])].map((warning) => (
        <p class="note warning">{warning}</p>
      ))}
      {report?.warnings.length === 0 && <p class="note good">No weakness was found in this capture.</p>}
      {!report && <p class="note">This splat was imported as it is, so there is no fit to judge.</p>}
    </section>
  );
}
