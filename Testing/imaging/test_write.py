import gzip
import zlib

import numpy as np
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from lungseg.imaging.write import gzipped, write_packed_nifti


@given(st.integers(0, 70), st.integers(1, 300))
def test_blocks_packed_side_by_side_are_one_gzip_stream(count, size):
    blocks = np.random.default_rng(count).integers(0, 3, (count, size, 2), np.uint8)
    stream, one_member = b"".join(gzipped(blocks.__getitem__, count)), zlib.decompressobj(zlib.MAX_WBITS | 16)
    assert gzip.decompress(stream) == one_member.decompress(stream) == blocks.tobytes()
    assert one_member.eof and not one_member.unused_data


@given(st.tuples(*[st.integers(2, 9)] * 3))
def test_a_packed_nifti_holds_the_bytes_that_itk_would_write(tmp_path_factory, shape):
    labels = np.random.default_rng(0).integers(0, 99, shape, np.uint8)
    image = sitk.GetImageFromArray(labels)
    image.SetSpacing((0.7, 0.8, 2.5))
    image.SetOrigin((-120, 30.5, 900))
    image.SetDirection((0.8, -0.6, 0, 0.6, 0.8, 0, 0, 0, -1))
    folder = tmp_path_factory.mktemp("nifti")
    write_packed_nifti(labels.__getitem__, image, folder / "own.nii.gz")
    sitk.WriteImage(image, folder / "itk.nii")
    assert gzip.decompress((folder / "own.nii.gz").read_bytes()) == (folder / "itk.nii").read_bytes()
