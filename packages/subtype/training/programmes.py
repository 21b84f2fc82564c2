"""States that any cell can be in, as rough counts per 10,000 of their best-known genes."""


def _levels(*groups: tuple[float, str]) -> dict[str, float]:
    return {gene: level for level, genes in groups for gene in genes.split()}


PROGRAMMES = {
    "cycling": _levels(
        (20, "STMN1 TUBA1B TUBB HMGB2 HMGN2 H4C3 H2AZ1 HMGB1"),
        (5, "PCLAF TYMS MKI67 TOP2A UBE2C NUSAP1 CKS1B CKS2 PTTG1 DUT PCNA TK1 BIRC5 CENPF RRM2 SMC4 DEK"),
        (2, "CDK1 ZWINT CENPM CENPW CCNB1 CCNB2 CCNA2 CDC20 CDKN3 TPX2 ASPM AURKB MAD2L1 UBE2T"),
        (2, "MCM7 GTSE1 CLSPN"),
    ),
    "stress": _levels(
        (30, "FOS JUN JUNB HSPA1A HSPA1B DNAJB1 HSP90AA1 DUSP1 UBC"),
        (8, "FOSB EGR1 ATF3 IER2 ZFP36 HSPA6 HSPH1 HSPE1 HSPD1 HSPB1 HSPA8 PPP1R15A BAG3"),
        (8, "DNAJA1 NR4A1 GADD45B"),
    ),
    "interferon": _levels(
        (15, "ISG15 IFI6 IFITM3 LY6E"),
        (4, "MX1 MX2 IFIT1 IFIT2 IFIT3 IFI44L IFI44 OAS1 OASL RSAD2 XAF1 STAT1 IRF7 ISG20 BST2 HERC5"),
    ),
    "metallothioneins": _levels((20, "MT2A MT1X"), (4, "MT1E MT1G MT1F MT1M MT1H")),
    "lysed red cells": _levels((40, "HBB"), (15, "HBA1 HBA2")),
    "lysed plasma cells": _levels(
        (30, "IGKC"), (8, "IGHG1 IGHG3 IGHG4 IGHA1 IGLC2 IGLC3"), (2, "JCHAIN IGHM")
    ),
}  # fmt: skip
