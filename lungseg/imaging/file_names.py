"""What results call a structure that has no name but its file's, which may be a patient's."""

import hashlib
import re

import numpy as np

from lungseg.imaging.box_mask import BoxMask

# These cover the chest and upper abdomen in the names of TG-263 and TotalSegmentator, and common findings.
_STRUCTURES = """
    adrenal airway aorta aortic appendage artery arteries atelectasis atrial atrium autochthon bladder body bone bowel
    brachialplex brachiocephalic brachiocephls brain breast bronchi bronchia bronchus bulla canal candidate carina
    carotid cartilage cava cavity chestwall clavicle clavicula colon consolidation cord coronary couch ctv ctvn ctvp
    cyst diaphragm duodenum effusion emphysema esophagus external fat femur fibrosis fissure gallbladder ggo gland
    greatves gtv gtvn gtvp heart herz hilum hip humerus igtv iliopsoas infection itv kidney knochen larynx leber lesion
    lingula liver lll lobe lul lung lunge lymph mass mediastinum metastasis muscle myocardium myelon neoplasm node
    nodule oesophagus opacity pacemaker pancreas pericardium pleura plexus pneumonia pneumothorax portal poumon ptv
    ptvn ptvp pulmonary rib rll rml rul sacrum scapula skin skull spinal spinalcanal spinalcord spine spleen sternum
    stomach subclavian target thymus thyroid trachea trunk tumor tumour vein vena venacava ventricle vertebra vertebrae
    vessel wall
"""
_QUALIFIERS = """
    a c i l n p r s t v lt rt left right links rechts gauche droit upper middle lower superior inferior anterior
    posterior main proximal prox distal ascending descending asc desc common small great brachial plex chest costal
    pleural pericardial splenic ground glass solid primary high mid low eval opt prv margin ring plus minus mm gy and
    of the both total whole bilateral combined field mask seg segment segmentation label roi organ structure ln
"""
_STRUCTURE_WORDS = {word + plural for word in _STRUCTURES.split() for plural in ("", "s")}
_KNOWN_WORDS = _STRUCTURE_WORDS | {word + plural for word in _QUALIFIERS.split() for plural in ("", "s")}
_WORD = re.compile(r"[A-Z]{2,}(?=[A-Z][a-z]{2})|[A-Z]+[a-z]*|[^\W\d_A-Z]+")
_DOSE_CGY = re.compile(r"(?<=[CP]TV_)[3-8]\d\d0(?!\d)", re.IGNORECASE)
_MOST_DIGITS = 3  # More could be a date or a hospital's ID.


def names_no_patient(stem: str) -> bool:
    """Tell whether a file's name is made of anatomy alone, as "SpinalCord" and "rib_left_3" are."""
    words = {word.lower() for word in _WORD.findall(stem)}
    digits = re.findall(r"\d", _DOSE_CGY.sub("", stem))
    return words <= _KNOWN_WORDS and any(len(word) > 1 for word in words) and len(digits) <= _MOST_DIGITS


def name_from_file(stem: str, mask: BoxMask) -> str:
    """Return the file's name if that names no patient, or else its anatomy and a code, such as "bone-3fa9c1".

    The code is made from the mask. It keeps two such structures apart, and is the same in every run.
    """
    if names_no_patient(stem):
        return stem
    words = [word for word in map(str.lower, _WORD.findall(stem)) if word in {*_STRUCTURE_WORDS, "left", "right"}]
    tight = mask.tight() if mask.voxels.any() else mask
    corners = [(int(side.start), int(side.stop)) for side in tight.box]
    code = hashlib.sha256(repr(corners).encode() + np.packbits(tight.voxels).tobytes()).hexdigest()[:6]
    return f"{'_'.join(words) or 'segment'}-{code}"
