import shutil
import struct
import tempfile
import zipfile
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps

from geosam3d.core.camera import size_within
from geosam3d.core.errors import InputError
from geosam3d.export.video import frame_rate
from geosam3d.io.encode import write_video
from geosam3d.io.footage import open_footage
from geosam3d.io.source import open_source

PLACE = "+48.8584+002.2945/"


def picture(seed, width=96, height=64):
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def write_clip(path, count=70, codec="libx264", turn=None, start=0, options=None, seed=0, transfer=None):
    """Frames at uneven times, with a silent audio track and a location."""
    with av.open(str(path), "w", options=options) as container:
        container.metadata["location"] = PLACE
        video = container.add_stream(codec, 30, {"g": "20", "sc_threshold": "0"})
        video.width, video.height, video.pix_fmt = 96, 64, "yuv420p"
        audio = container.add_stream("aac", 8000) if path.suffix in (".mp4", ".mov") else None
        if turn:
            video.set_display_rotation(turn[0], hflip=turn[1])
        for index in range(count):
            frame = av.VideoFrame.from_ndarray(picture(seed) // 2 + 3 * (index % 40), "rgb24").reformat(
                format="yuv420p"
            )
            frame.pts = start + index + index // 9 * (path.suffix != ".avi")
            if transfer:
                video.codec_context.color_trc = frame.color_trc = transfer
                video.codec_context.color_primaries = frame.color_primaries = 9
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((2, 1024), np.float32), "fltp", "stereo")
            silence.sample_rate = 8000
            container.mux(audio.encode(silence) + audio.encode())
    return path


def decoded(path):
    with av.open(str(path)) as container:
        return [np.asarray(frame.to_image()) for frame in container.decode(video=0)]


def everything(footage):
    return [pixels for _, pixels in footage.read(range(len(footage)))]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("trimmed.mp4", {"start": -5}),
        ("a.mov", {}),
        ("a.mkv", {}),
        ("a.webm", {"codec": "libvpx-vp9"}),
        ("av1.mp4", {"codec": "libsvtav1"}),
        ("av1.webm", {"codec": "libsvtav1"}),
        ("hevc.mov", {"codec": "libx265"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.ts", {}),
    ],
)
def test_any_frames_match_a_plain_decode_in_the_source_and_its_copy(tmp_path, name, settings):
    path = write_clip(tmp_path / name, **settings)
    expected, source = decoded(path), open_footage(path)
    for footage in (source, open_footage(source.store(tmp_path / "copy"))):
        assert len(footage) == len(expected)
        wanted = [len(expected) - 1, 3, 41, 3, 39]
        frames = list(footage.read(wanted))
        assert [frame for frame, _ in frames] == sorted(set(wanted))
        for frame, pixels in frames:
            np.testing.assert_array_equal(pixels, expected[frame])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_video_is_turned_and_mirrored_as_a_player_shows_it(tmp_path, degrees, mirrored):
    path = write_clip(tmp_path / "a.mp4", 2, turn=(degrees, mirrored))
    expected = np.rot90(decoded(path)[0], degrees // 90)[:, :: -1 if mirrored else 1]
    source = open_footage(path)
    for footage in (source, open_footage(source.store(tmp_path / "copy"))):
        assert footage.size(0) == expected.shape[1::-1]
        np.testing.assert_array_equal(everything(footage)[0], expected)


def test_small_frames_are_area_averages(tmp_path):
    footage = open_footage(write_clip(tmp_path / "a.mp4", 2, turn=(90, False)))
    [(_, small)], [(_, gray)] = footage.read([0], 384), footage.read([0], 384, gray=True)
    assert small.shape[1::-1] == gray.shape[::-1] == size_within(64, 96, 384) == (16, 24)
    np.testing.assert_allclose(small, everything(footage)[0].reshape(24, 4, 16, 4, 3).mean((1, 3)), atol=0.51)
    np.testing.assert_allclose(gray, small @ (0.299, 0.587, 0.114), atol=4)


def test_hdr_video_is_mapped_to_normal_colour(tmp_path):
    path = write_clip(tmp_path / "hlg.mp4", 2, transfer=18)
    plain, mapped = decoded(path)[0].astype(int), everything(open_footage(path))[0].astype(int)
    assert np.abs(mapped - plain).mean() > 3
    assert np.corrcoef(mapped.ravel(), plain.ravel())[0, 1] > 0.8


def test_a_stored_video_has_no_sound_or_location(tmp_path):
    path = write_clip(tmp_path / "a.mov", 5)
    copy = open_footage(path).store(tmp_path / "copy")
    assert PLACE.encode() in path.read_bytes()
    assert PLACE.encode() not in copy.read_bytes()
    with av.open(str(copy)) as container:
        assert [stream.type for stream in container.streams] == ["video"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_tags_that_are_not_utf8_do_no_harm(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        track = container.add_stream("mpeg4", 30)
        container.metadata["title"] = track.metadata["title"] = track.metadata["handler_name"] = "cafe noir"
        container.mux(track.encode(av.VideoFrame.from_ndarray(picture(0, 640, 480))) + track.encode())
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes().replace(b"cafe noir", b"caf\xe9 noir"))
    assert len(everything(open_footage(open_footage(tmp_path / name).store(tmp_path / "copy")))) == 1


@pytest.mark.parametrize("stride", [1, 7])
def test_an_overlay_is_written_at_the_rate_of_its_source(tmp_path, stride):
    rate = Fraction(30_000, 1001)
    write_video(tmp_path / "a.mp4", [picture(0)] * 9, rate)
    source = open_footage(tmp_path / "a.mp4")
    assert isinstance(frame_rate(source), Fraction)
    write_video(tmp_path / "b.mp4", everything(source), frame_rate(source) / stride)
    written = open_footage(tmp_path / "b.mp4")
    assert len(written) == 9 and float(written.rate) == pytest.approx(rate / stride, rel=1e-4)


def test_fingerprints_follow_content_and_not_names(tmp_path):
    a, b = write_clip(tmp_path / "a.mp4", 5), write_clip(tmp_path / "b.mp4", 5, seed=1)
    keys = [open_footage(path).fingerprint() for path in (a, shutil.copy(a, tmp_path / "c.mp4"), b)]
    assert keys[0] == keys[1] != keys[2]
    keys = []
    for name, seed in (("x", 0), ("y", 0), ("z", 1)):
        (tmp_path / name).mkdir()
        Image.fromarray(picture(seed)).save(tmp_path / name / f"{name}.bmp")
        keys.append(open_footage(tmp_path / name).fingerprint())
    assert keys[0] == keys[1] != keys[2]


def test_photos_come_in_natural_order_among_stray_files(tmp_path):
    names = ["IMG_2.PNG", "img_10.png", "Img_100.Png", "写真1.png"]
    for index, name in enumerate(names):
        Image.fromarray(picture(index, 40 + index)).save(tmp_path / name)
    for stray in ("notes.txt", "._IMG_2.PNG", "Thumbs.db"):
        (tmp_path / stray).write_text("not a photo")
    (tmp_path / "folder.jpg").mkdir()
    footage = open_footage(tmp_path)
    assert [footage.size(frame) for frame in range(len(footage))] == [(40, 64), (41, 64), (42, 64), (43, 64)]
    np.testing.assert_array_equal(everything(footage)[1], picture(1, 41))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_photos_are_turned_and_stored_without_their_metadata(tmp_path, suffix):
    expected = []
    for orientation in range(1, 9):
        exif, path = Image.Exif(), tmp_path / f"{orientation}.{suffix}"
        exif[ExifTags.Base.Orientation], exif[ExifTags.Base.ImageDescription] = orientation, PLACE
        Image.fromarray(picture(orientation)).save(path, exif=exif, progressive=orientation % 2)
        with path.open("ab") as file:  # phones append a video here
            file.write(PLACE.encode())
        with Image.open(path) as image:
            expected.append(np.asarray(ImageOps.exif_transpose(image)))
    copy = open_footage(tmp_path).store(tmp_path / "copy")
    assert not any(PLACE.encode() in file.read_bytes() for file in copy.iterdir())
    for footage in (open_footage(tmp_path), open_footage(copy)):
        assert [footage.size(frame) for frame in range(8)] == 4 * [(96, 64)] + 4 * [(64, 96)]
        for pixels, wanted in zip(everything(footage), expected, strict=True):
            np.testing.assert_array_equal(pixels, wanted)


def test_sixteen_bit_photos_keep_their_brightness(tmp_path):
    Image.fromarray(np.full((8, 8), 0x8000, np.uint16)).save(tmp_path / "a.png")
    assert (everything(open_footage(tmp_path))[0] == 128).all()


@pytest.mark.parametrize(("dtype", "white"), [("f4", 1), ("f8", 1), ("f4", 255), ("f4", 65_535), ("i4", 65_535)])
@pytest.mark.parametrize("channels", [0, slice(3)])
def test_tiffs_of_floats_and_wide_integers_keep_their_brightness(tmp_path, dtype, white, channels):
    shown = picture(0)[..., channels]
    values = (np.rot90(shown) / 255 * white).astype(dtype)
    sideways = [(ExifTags.Base.Orientation, "H", 1, 6, True)]
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb" if channels else "minisblack", extratags=sideways)
    source = open_footage(tmp_path)
    for footage in (source, open_footage(source.store(tmp_path / "copy"))):
        assert footage.size(0) == (96, 64)
        np.testing.assert_array_equal(everything(footage)[0][..., channels], shown)


def test_a_float_tiff_may_have_highlights_and_gaps_but_not_be_cut_short(tmp_path):
    values = np.full((40, 40), 0.2, np.float32)
    values[0, :4] = 900, np.inf, np.nan, -1
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert everything(open_footage(tmp_path))[0][0, :5, 0].tolist() == [255, 255, 0, 0, 51]
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        everything(open_footage(tmp_path))


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", None), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", None), ("a.avi", None)]
)
def test_a_truncated_video_is_refused(tmp_path, name, options):
    path = write_clip(tmp_path / name, 200, "mpeg4", options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match="cut short"):
        open_footage(path)


def test_unusable_paths_are_refused_with_the_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("hello")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "one.jpg").write_text("hello")
    (tmp_path / "folder").mkdir()
    causes = {"gone.mp4": "no file", "empty.mp4": "empty", "text.mp4": "not a video", "photos/one.jpg": "one photo"}
    for name, cause in (causes | {"folder": "no photos", "photos": "one.jpg", "": "empty.mp4"}).items():
        with pytest.raises(InputError, match=cause):
            open_footage(tmp_path / name)


def test_a_truncated_photo_and_a_missing_frame_are_refused(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(picture(0, 400, 300)).save(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="cut short"):
        everything(open_footage(tmp_path))
    with pytest.raises(InputError, match="from 0 to 0"):
        open_footage(tmp_path).read([1])


def test_playlists_and_protocols_are_not_followed(tmp_path):
    clip = write_clip(tmp_path / "a.ts", 5)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.ts\n")
    (tmp_path / "list.m3u8").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\na.ts\n#EXT-X-ENDLIST\n")
    for path in (tmp_path / "list.mp4", tmp_path / "list.m3u8", f"concat:{clip}"):
        with pytest.raises(InputError):
            open_footage(path)


def trimmed(path, spans):
    """Give a clip of `write_clip` an edit list that shows these (start, stop) spans, in thirtieths of a second."""
    data = bytearray(path.read_bytes())
    at = data.index(b"elst") - 4
    old_size, lag = int.from_bytes(data[at : at + 4]), int.from_bytes(data[at + 20 : at + 24])
    movie_ticks, track_ticks = (int.from_bytes(data[data.index(box) + 16 :][:4]) for box in (b"mvhd", b"mdhd"))
    edits = [(movie_ticks * (stop - start) // 30, lag + track_ticks * start // 30, 1 << 16) for start, stop in spans]
    box = struct.pack(f">I4s{2 + 3 * len(edits)}I", 16 + 12 * len(edits), b"elst", 0, len(edits), *np.ravel(edits))
    for parent in (b"moov", b"trak", b"edts"):
        start = data.rindex(parent, 0, at) - 4
        data[start : start + 4] = (int.from_bytes(data[start : start + 4]) + len(box) - old_size).to_bytes(4)
    data[at : at + old_size] = box
    path.write_bytes(data)
    return path


def frames_held(path):
    """Those that an edit list hides too."""
    with av.open(str(path), options={"ignore_editlist": "1"}) as container:
        return sum(packet.size > 0 for packet in container.demux(video=0))


@pytest.mark.parametrize(
    ("name", "settings", "spans"),
    [
        (name, settings, [span])
        for name, settings in (("a.mp4", {}), ("a.mov", {"codec": "libx265", "transfer": 18}))
        for span in ((0, 33), (7, 99), (7, 69), (25, 37))
    ]
    + [("a.mp4", {}, [(3, 15), (30, 73)])],
)
def test_a_copy_of_a_trimmed_video_holds_the_shown_frames_and_no_others(tmp_path, spans, name, settings):
    path = trimmed(write_clip(tmp_path / name, 80, turn=(90, False), **settings), spans)
    source = open_footage(path)
    copy = open_footage(source.store(tmp_path / "copy"))
    assert len(source) == len(decoded(path)) < frames_held(path)
    assert sum(map(frames_held, (tmp_path / "copy").rglob("*.m[po][4v]"))) == len(copy) == len(source)
    np.testing.assert_array_equal(everything(copy), everything(source))
    assert (copy.size(0), copy.rate) == (source.size(0), source.rate)
    if "transfer" not in settings:  # grey frames of HDR are not tone mapped, but those made from mapped ones are
        greys = [[pixels for _, pixels in each.read([0, len(copy) - 1], 384, gray=True)] for each in (copy, source)]
        np.testing.assert_allclose(*np.array(greys, int), atol=4)


def test_only_the_ends_of_a_trimmed_video_are_encoded_again_and_none_may_go_missing(tmp_path):
    parts = open_footage(trimmed(write_clip(tmp_path / "a.mp4", 80), [(7, 99)])).store(tmp_path / "copy")
    assert [frames_held(file) for file in sorted(parts.iterdir())] == [13, 60]
    (parts / "000000.mp4").unlink()
    with pytest.raises(InputError, match="missing"):
        open_footage(parts)


@pytest.mark.parametrize("transfer", [16, 18])
def test_ten_bit_hdr_greys_come_out_neutral_and_highlights_are_not_clipped(tmp_path, transfer):
    # ITU-R BT.2408 puts an 18% grey card and diffuse white at the middle two signal levels. The last is 1,000 nits.
    levels = np.array({16: [0, 0.38, 0.58, 0.752], 18: [0, 0.38, 0.75, 1]}[transfer])
    planes = np.full((96, 96), 512, np.uint16)
    planes[:64] = np.rint(64 + 876 * levels).repeat(24)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        video = container.add_stream("libx265", 30, {"x265-params": "log-level=none"})
        video.width, video.height, video.pix_fmt = 96, 64, "yuv420p10le"
        frame = av.VideoFrame(96, 64, "yuv420p10le")
        for plane, values in zip(frame.planes, (planes[:64], planes[64:, :48], planes[64:, :48]), strict=True):
            plane.update(np.pad(values, [(0, 0), (0, plane.line_size // 2 - values.shape[1])]))
        for each in (video.codec_context, frame):
            each.color_trc, each.color_primaries, each.colorspace = transfer, 9, 9
        container.mux(video.encode(frame) + video.encode())
    source = open_footage(tmp_path / "a.mp4")
    for footage in (source, open_footage(source.store(tmp_path / "copy"))):
        greys = everything(footage)[0][32, 12::24].astype(int)
        assert np.ptp(greys, axis=1).max() <= 3
        np.testing.assert_allclose(greys[:, 1], [0, 100, 217, 247], atol=6)


def test_a_second_video_track_and_a_cover_picture_are_passed_over(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        tracks = {}
        for codec, size, count in (("libx264", (48, 32), 12), ("libx264", (96, 64), 12), ("mjpeg", (192, 128), 1)):
            track = container.add_stream(codec, 30)
            track.width, track.height, track.pix_fmt = *size, "yuvj420p"
            tracks[track] = count
        container.streams[1].disposition = av.stream.Disposition.default
        container.streams[2].disposition = av.stream.Disposition.attached_pic
        for track, count in tracks.items():
            for index in range(count):
                container.mux(track.encode(av.VideoFrame.from_ndarray(picture(index, track.width, track.height))))
            container.mux(track.encode())
    footage = open_footage(tmp_path / "a.mp4")
    assert (len(footage), footage.size(0)) == (12, (96, 64))


def test_a_heic_photo_is_turned_once():
    """The file holds a picture that is red at its top left as shown, and is stored on its side."""
    footage = open_footage(Path(__file__).parent / "data" / "heic")
    [shown] = everything(footage)
    assert footage.size(0) == shown.shape[1::-1] == (64, 96)
    assert shown[8, 8].argmax() == 0
    assert shown[8, -8].argmax() == shown[-8, 8].argmax() == 2


def test_footage_past_the_limits_is_refused(tmp_path, monkeypatch):
    with av.open(str(tmp_path / "wide.mkv"), "w") as container:
        track = container.add_stream("ffv1", 30)
        track.width, track.height, track.pix_fmt = 8200, 16, "gray"
        container.mux(track.encode(av.VideoFrame.from_ndarray(np.zeros((16, 8200), np.uint8), "gray")) + track.encode())
    monkeypatch.setattr("geosam3d.io.video.MAX_FRAMES", 4)
    monkeypatch.setattr("geosam3d.io.photos.MAX_PHOTOS", 2)
    for name in "abc":
        (tmp_path / f"{name}.jpg").touch()
    for path in (tmp_path / "wide.mkv", write_clip(tmp_path / "a.mp4", 5), write_clip(tmp_path / "a.mkv", 5), tmp_path):
        with pytest.raises(InputError, match="limit"):
            open_footage(path)
    (tmp_path / "huge").mkdir()
    Image.new("1", (14_000, 14_000)).save(tmp_path / "huge" / "a.png")
    with pytest.raises(InputError, match="too many pixels"):
        open_footage(tmp_path / "huge")


def with_its_copy(source, folder):
    return source, open_footage(source.store(folder / "copy"))


def encode(path, images, options=None, pixel_shape=None, turn=0):
    with av.open(str(path), "w") as container:
        track = container.add_stream("libx264", 30, {"crf": "5"} | (options or {}))
        track.height, track.width = images[0].shape[:2]
        if pixel_shape:
            track.codec_context.sample_aspect_ratio = pixel_shape
        track.set_display_rotation(turn)
        for image in images:
            container.mux(track.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image))))
        container.mux(track.encode())
    return path


@pytest.mark.parametrize(("name", "width", "turn"), [("a.mp4", 72, 0), ("a.mkv", 108, 0), ("a.mov", 48, 90)])
def test_anamorphic_video_has_the_shape_that_a_player_shows(tmp_path, name, width, turn):
    path = encode(tmp_path / name, [cv2.resize(picture(0), (width, 64))], pixel_shape=Fraction(96, width), turn=turn)
    expected = np.rot90(picture(0), turn // 90)
    for footage in with_its_copy(open_footage(path), tmp_path):
        assert footage.size(0) == expected.shape[1::-1] == dict(footage.read([0], gray=True))[0].shape[::-1]
        assert cv2.PSNR(everything(footage)[0], expected.copy()) > 28


@pytest.mark.parametrize(("options", "shift"), [({"flags": "+ildct+ilme"}, 1), ({}, 6)], ids=["flagged", "unflagged"])
def test_interlaced_video_shows_one_moment_in_each_frame(tmp_path, options, shift):
    stripes = np.tile(128 + 90 * np.sin(np.arange(200) / 3)[:, None], (64, 1, 3))
    wide = (stripes + 30 * np.sin(np.arange(64) / 4)[:, None, None]).astype(np.uint8)
    moments = [wide[:, at * shift :][:, :96].copy() for at in range(8)]
    is_odd = np.arange(64)[:, None, None] % 2
    woven = [np.where(is_odd, later, first) for first, later in zip(moments[::2], moments[1::2], strict=True)]
    for footage in with_its_copy(open_footage(encode(tmp_path / "a.mp4", woven, options)), tmp_path):
        for shown, first, both in zip(everything(footage), moments[::2], woven, strict=True):
            assert cv2.PSNR(shown, first) > 38 > 30 > cv2.PSNR(both, first)


def test_clips_and_photos_are_one_footage_from_a_list_a_folder_or_a_zip(tmp_path, monkeypatch):
    (folder := tmp_path / "trip").mkdir()
    (unpacked := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(unpacked))
    files = [write_clip(folder / "2.mp4", 4), folder / "3.png", folder / "4.jpg"]
    files.append(trimmed(write_clip(folder / "10.mov", 30, seed=1, turn=(90, False)), [(7, 99)]))
    for file in files[1:3]:
        Image.fromarray(picture(2, 50)).save(file)
    write_clip(folder / "4.mov", 3)  # of a Live Photo
    with zipfile.ZipFile(tmp_path / "trip.zip", "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"../trip/{file.name}")
        archive.writestr("__MACOSX/trip/3.png", "not a photo")
    photos = [np.asarray(Image.open(file)) for file in files[1:3]]
    expected = [*decoded(files[0]), *photos, *everything(open_footage(files[3]))]
    for index, source in enumerate((files, folder, tmp_path / "trip.zip")):
        for footage in with_its_copy(open_source(source).footage, tmp_path / str(index)):
            assert [footage.is_filmed(frame) for frame in (3, 4, 5, 6)] == [True, False, False, True]
            assert footage.clips()[:2] == [[0, 1, 2, 3], [4, 5]]
            for shown, wanted in zip(everything(footage), expected, strict=True):
                np.testing.assert_array_equal(shown, wanted)
    assert not list(unpacked.iterdir())
    assert open_source(files).fingerprint() == open_source(folder).fingerprint()
    assert open_source(files).fingerprint() != open_source(files[::-1]).fingerprint()


def test_unusable_lists_and_zips_are_refused_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr("geosam3d.io.archive.SMALL_BYTES", 1000)
    clip = write_clip(tmp_path / "a.mp4", 2)
    for name, member in (("bomb.zip", "a.bmp"), ("notes.zip", "a.txt")):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, bytes(100_000))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "bomb.zip").read_bytes()[:100])
    (tmp_path / "a.spz").touch()
    causes = {"bomb.zip": "far more", "notes.zip": "no photos", "cut.zip": "cut short", "gone.mp4": "no file"}
    for name, cause in (causes | {"a.spz": "Give it alone"}).items():
        with pytest.raises(InputError, match=cause):
            open_source([clip, tmp_path / name])
    with pytest.raises(InputError, match="empty"):
        open_source([])


@pytest.mark.parametrize(("suffix", "mode"), [("png", "RGBA"), ("png", "LA"), ("png", "P"), ("tif", "RGBA")])
def test_what_is_transparent_is_masked_and_never_shown(tmp_path, suffix, mode):
    opaque = np.tile(np.arange(96) >= 30, (64, 1))
    for name, alpha in (("a", 255 * opaque), ("b", 254 + opaque)):
        image = Image.fromarray(np.dstack([picture(0), alpha]).astype(np.uint8))
        image.convert(mode).save(tmp_path / f"{name}.{suffix}")
    for footage in with_its_copy(open_footage(tmp_path), tmp_path):
        np.testing.assert_array_equal(footage.mask(0), opaque)
        assert footage.mask(1) is None
        shown = everything(footage)[0]
        assert not shown[~opaque].any() and shown[opaque].mean() > 50


def display_p3():
    """The sRGB profile with the primaries of Display P3, which has the same curve."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    primaries = {b"r": (0.5151, 0.2412, -0.0011), b"g": (0.292, 0.6922, 0.0419), b"b": (0.1571, 0.0666, 0.7841)}
    for channel, xyz in primaries.items():
        at = int.from_bytes(profile[profile.index(channel + b"XYZ") + 4 :][:4]) + 8
        profile[at : at + 12] = struct.pack(">3i", *(round(65536 * value) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_colour_profile_is_applied_and_a_damaged_one_ignored(tmp_path, suffix):
    for name, profile in (("a", display_p3()), ("b", b"damaged")):
        Image.new("RGB", (16, 16), (200, 100, 60)).save(tmp_path / f"{name}.{suffix}", icc_profile=profile, quality=99)
    for footage in with_its_copy(open_footage(tmp_path), tmp_path):
        colours = [shown[8, 8] for shown in everything(footage)]
        np.testing.assert_allclose(np.array(colours, int), [(215, 93, 46), (200, 100, 60)], atol=3)
